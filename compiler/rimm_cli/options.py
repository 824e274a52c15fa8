"""Arguments and options that several verbs share."""

from pathlib import Path
from typing import Annotated

import typer

_KERNEL = "A kernel image: vmlinuz, vmlinux or a distribution's .deb."
_SYMBOLS = "A System.map or a saved /proc/kallsyms, if the image lacks symbols."
_MODULES = "The folder of the kernel's modules."
_EACH = " Give one for each --kernel."


def _plugin_folder(text: str) -> Path:
    """A path, or else the name of a plugin that `rimm add` installed."""
    if not Path(text).exists():
        from rimm_registry.installed import locked_pack

        if locked := locked_pack(str(text), kind="plugin"):
            return locked.folder
    return Path(text)


Packs = Annotated[
    list[str],
    typer.Argument(
        metavar="PACK...",
        help="A folder, a .rimm file, or the name of a locked or shipped pack.",
        show_default=False,
    ),
]
Kernel = Annotated[Path | None, typer.Option("--kernel", metavar="IMAGE", help=_KERNEL)]
Symbols = Annotated[Path | None, typer.Option("--symbols", metavar="FILE", help=_SYMBOLS)]
Modules = Annotated[Path | None, typer.Option("--modules", metavar="DIR", help=_MODULES)]
Kernels = Annotated[
    list[Path] | None,
    typer.Option("--kernel", metavar="IMAGE", help=f"{_KERNEL} Several give a matrix."),
]
SymbolsEach = Annotated[
    list[Path] | None, typer.Option("--symbols", metavar="FILE", help=_SYMBOLS + _EACH)
]
ModulesEach = Annotated[
    list[Path] | None, typer.Option("--modules", metavar="DIR", help=_MODULES + _EACH)
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="DIR",
        parser=_plugin_folder,
        help="A primitive that is not built in: its folder, or its locked name.",
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set a pack's parameter."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

"""Arguments and options that several verbs share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import rimmkit
from rimm_cli.output import TERMINAL
from rimm_dsl.errors import RimmError

_FORMS = "a vmlinuz, a vmlinux, a UKI, a package, an unpacked root, or a name such as 6.1-cloud."
_KERNEL = f"The kernel: {_FORMS} Give each part of a split package."
_TYPES = "The kernel's BTF or debug vmlinux, if the image lacks types."
_SYMBOLS = "A System.map or a saved /proc/kallsyms, if the image lacks symbols."
_MODULES = "The folder or package of the kernel's modules, if they are not beside it."
_EACH = " Give one for each kernel."


@dataclass
class Invocation:
    """What `main` must know of the command line in order to report a failure."""

    as_json: bool = False


def _note_json(context: typer.Context, asked: bool) -> bool:
    context.ensure_object(Invocation).as_json |= asked
    return asked


def _note_format(context: typer.Context, format: str) -> str:
    _note_json(context, format == "json")
    return format


def option(name: str, metavar: str, help: str, **more: Any) -> Any:
    """An option that takes a value. `name` may hold a short form too, as `--output -o` does."""
    return typer.Option(*name.split(), metavar=metavar, help=help, **more)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


Json = Annotated[
    bool, typer.Option("--json", callback=_note_json, help="Print the result as one JSON document.")
]
FormatName = Literal["text", "json", "ocsf", "sarif", "html"]
Format = Annotated[
    FormatName,
    option(
        "--format",
        "FORMAT",
        "How to print the result: text, json, ocsf or sarif, or html for a page in one file.",
        callback=_note_format,
    ),
]
AllowRun = Annotated[
    bool,
    flag(
        "--allow-run", "Let tests put the pack's files in the lab's guest, and run commands there."
    ),
]
Packs = Annotated[
    list[str],
    argument(
        "PACK", "A pack's folder or a folder of them, a .rimm file, or a locked or shipped name."
    ),
]
Kernel = Annotated[list[Path] | None, option("--kernel", "IMAGE", _KERNEL)]
Symbols = Annotated[Path | None, option("--symbols", "FILE", _SYMBOLS)]
Modules = Annotated[Path | None, option("--modules", "DIR", _MODULES)]
Types = Annotated[Path | None, option("--types", "FILE", _TYPES)]
Kernels = Annotated[list[Path] | None, option("--kernel", "IMAGE", f"A kernel: {_FORMS}")]
SymbolsEach = Annotated[list[Path] | None, option("--symbols", "FILE", _SYMBOLS + _EACH)]
ModulesEach = Annotated[list[Path] | None, option("--modules", "DIR", _MODULES + _EACH)]
TypesEach = Annotated[list[Path] | None, option("--types", "FILE", _TYPES + _EACH)]
Plugins = Annotated[
    list[Path] | None,
    option("--plugin", "DIR", "A primitive that is not built in: its folder, or its locked name."),
]
Settings = Annotated[
    list[str] | None, option("--set", "NAME=VALUE", "Set one of a pack's parameters.")
]
Site = Annotated[
    Path | None,
    option("--site", "FILE", "The site file, in place of RIMM_SITE or rimm-site.toml."),
]
Plots = Annotated[Path | None, option("--plots", "DIR", "Write plots to this folder, as SVG.")]

Cpu = Annotated[
    str | None, option("--cpu", "MODEL", "The CPU model that QEMU emulates.", show_default="max")
]
Cpus = Annotated[int, option("--cpus", "N", "How many CPUs the guest has.", min=1, max=64)]
Append = Annotated[str, option("--append", "ARGS", "Add this to the kernel's command line.")]
Dom0 = Annotated[
    Path | None,
    option("--dom0", "IMAGE", "The Linux kernel to run under xen.efi. The default is Debian's."),
]
Firmware = Annotated[
    Path | None, option("--firmware", "FILE", "Boot this image from `rimm firmware build`.")
]


def format_of(format: FormatName, as_json: bool) -> FormatName:
    """OCSF and SARIF are JSON documents too, so `--json` adds nothing to them."""
    if as_json and format == "html":
        raise RimmError("--json and --format html ask for different things", "Leave one out.")
    return "json" if as_json and format == "text" else format


def kernel(
    images: Sequence[Path] | None,
    symbols: Path | None = None,
    modules: Path | None = None,
    types: Path | None = None,
) -> "rimmkit.Kernel | None":
    if not images:
        return None
    return rimmkit.find_kernel(
        images, symbols=symbols, modules=modules, types=types, listener=TERMINAL
    )


def kernels(
    images: Sequence[Path] | None,
    symbols: Sequence[Path] | None,
    modules: Sequence[Path] | None,
    types: Sequence[Path] | None,
) -> "list[rimmkit.Kernel]":
    return rimmkit.find_kernels(
        images, symbols=symbols, modules=modules, types=types, listener=TERMINAL
    )


def settings(given: Iterable[str] | None) -> dict[str, str]:
    parsed = {}
    for setting in given or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise RimmError(f"--set {setting} gives no value", "Write --set NAME=VALUE.")
        parsed[name.strip()] = value
    return parsed

"""`rimm diff`."""

from pathlib import Path
from typing import Annotated

import typer

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import Json, Plugins, argument, option
from rimm_cli.output import TERMINAL
from rimm_cli.sharing import Offline, Registry, Root
from rimm_cli.views.project import show_compared, show_installed

app = Verb()


@app.command()
def diff(
    old: Annotated[
        str | None,
        argument("OLD", "A path, a locked or shipped name, or NAME@VERSION in a registry."),
    ] = None,
    new: Annotated[str | None, argument("NEW", "Another, given in the same way.")] = None,
    registry: Registry = None,
    root: Root = None,
    kernels: Annotated[
        list[Path] | None,
        option("--kernel", "IMAGE", "Also say which Checks would stop running on this kernel."),
    ] = None,
    symbols: options.SymbolsEach = None,
    modules: options.ModulesEach = None,
    types: options.TypesEach = None,
    plugins: Plugins = None,
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Show how two releases of a pack differ, Check by Check. It exits 1 if they do.

    With one pack, it compares a name with the registry's newest release, that release with a
    folder, or the locked pack with NAME@VERSION. With none, it shows what `rimm update` would do.

    Example: rimm diff acme-sockets@1.2.0 acme-sockets@2.0.0
    """
    chosen = options.kernels(kernels, symbols, modules, types)
    if old is None:
        update = rimmkit.update(
            dry_run=True, kernels=chosen, plugins=plugins, offline=offline, listener=TERMINAL
        )
        show_installed(update, as_json, dry_run=True)
        raise typer.Exit(int(bool(update.differences or update.breaks)))
    compared = rimmkit.diff(
        old, new, registry=registry, root=root, kernels=chosen, plugins=plugins, offline=offline
    )
    show_compared(compared, as_json)
    raise typer.Exit(int(bool(compared.differences)))

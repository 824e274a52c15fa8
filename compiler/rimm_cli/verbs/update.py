"""`rimm update`."""

from pathlib import Path
from typing import Annotated

import typer

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import Json, Plugins, argument, flag, option
from rimm_cli.output import TERMINAL
from rimm_cli.sharing import AllowPlugins, Kernels, Offline
from rimm_cli.views.project import show_installed

app = Verb()


@app.command()
def update(
    names: Annotated[
        list[str] | None, argument("NAME", "The packs to update. With none, all are updated.")
    ] = None,
    dry_run: Annotated[
        bool, flag("--dry-run", "Change nothing. Exit 1 if the update would be refused.")
    ] = False,
    configs: Annotated[
        list[Path] | None,
        option(
            "--config -c", "FILE", "A daemon's config that must still load, besides those here."
        ),
    ] = None,
    kernels: Kernels = None,
    symbols: options.SymbolsEach = None,
    modules: options.ModulesEach = None,
    types: options.TypesEach = None,
    plugins: Plugins = None,
    allow_plugins: AllowPlugins = False,
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Move locked packs to the newest versions that fit, and say how their Checks change.

    If any of them fails to verify or to compile, or a daemon's config would no longer load, none
    moves.

    Example: rimm update --dry-run --kernel vmlinuz
    """
    installed = rimmkit.update(
        names or (),
        dry_run=dry_run,
        configs=configs,
        kernels=options.kernels(kernels, symbols, modules, types),
        plugins=plugins,
        allow_plugins=allow_plugins,
        offline=offline,
        listener=TERMINAL,
    )
    show_installed(installed, as_json, dry_run)
    raise typer.Exit(int(bool(installed.breaks)))

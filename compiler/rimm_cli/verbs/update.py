"""`rimm update`."""

from typing import Annotated

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import Json, Plugins, argument
from rimm_cli.output import TERMINAL
from rimm_cli.sharing import AllowPlugins, Kernels, Offline
from rimm_cli.views.project import show_installed

app = Verb()


@app.command()
def update(
    names: Annotated[
        list[str] | None, argument("NAME", "The packs to update. With none, all are updated.")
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
    """Move locked packs to the newest versions that fit.

    If any of them fails to verify or to compile, none moves.

    Example: rimm update --kernel vmlinuz
    """
    installed = rimmkit.update(
        names or (),
        kernels=options.kernels(kernels, symbols, modules, types),
        plugins=plugins,
        allow_plugins=allow_plugins,
        offline=offline,
        listener=TERMINAL,
    )
    show_installed(installed, as_json)

"""`rimm install`."""

from typing import Annotated

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import Json, Plugins, flag
from rimm_cli.output import TERMINAL
from rimm_cli.sharing import AllowPlugins, Kernels, Offline, Registry, Root
from rimm_cli.views.project import show_installed

app = Verb()


@app.command()
def install(
    locked: Annotated[bool, flag("--locked", "Fail rather than change rimm.lock.")] = False,
    registry: Registry = None,
    root: Root = None,
    kernels: Kernels = None,
    symbols: options.SymbolsEach = None,
    modules: options.ModulesEach = None,
    types: options.TypesEach = None,
    plugins: Plugins = None,
    allow_plugins: AllowPlugins = False,
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Install the packs that rimm.lock names.

    If pack.toml needs a pack that is not locked yet, that pack is added first.

    Example: rimm install --locked
    """
    installed = rimmkit.install(
        locked=locked,
        registry=registry,
        root=root,
        kernels=options.kernels(kernels, symbols, modules, types),
        plugins=plugins,
        allow_plugins=allow_plugins,
        offline=offline,
        listener=TERMINAL,
    )
    show_installed(installed, as_json)

"""`rimm add`."""

from typing import Annotated

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import Json, Plugins, argument
from rimm_cli.output import TERMINAL
from rimm_cli.sharing import AllowPlugins, Kernels, Offline, Registry, Root
from rimm_cli.views.project import show_installed

app = Verb()


@app.command()
def add(
    requests: Annotated[
        list[str], argument("NAME", "A pack, written as name, name@1.2.0 or 'name>=1,<2'.")
    ],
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
    """Verify, install and lock packs and their dependencies, in the current folder.

    Example: rimm add acme-sockets --registry community --root community/root.json
    """
    installed = rimmkit.add(
        requests,
        registry=registry,
        root=root,
        kernels=options.kernels(kernels, symbols, modules, types),
        plugins=plugins,
        allow_plugins=allow_plugins,
        offline=offline,
        listener=TERMINAL,
    )
    show_installed(installed, as_json)

"""`rimm check`."""

from typing import Annotated

import typer

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.output import TERMINAL
from rimm_cli.views.matrix import show_compiled

app = Verb()


@app.command()
def check(
    packs: options.Packs,
    kernels: options.Kernels = None,
    symbols: options.SymbolsEach = None,
    modules: options.ModulesEach = None,
    types: options.TypesEach = None,
    plugins: options.Plugins = None,
    settings: options.Settings = None,
    site: options.Site = None,
    strict: Annotated[bool, options.flag("--strict", "Exit 1 on warnings too.")] = False,
    as_json: options.Json = False,
) -> None:
    """Find the mistakes in packs.

    With --kernel, their symbols and types are checked too. With several kernels, a table shows
    which Checks apply to each.

    Example: rimm check my-pack --kernel vmlinuz
    """
    chosen, values = options.kernels(kernels, symbols, modules, types), options.settings(settings)
    result = rimmkit.check(
        packs, chosen, plugins=plugins, settings=values, site=site, listener=TERMINAL
    )
    show_compiled(result, as_json)
    raise typer.Exit(result.exit_status(strict))

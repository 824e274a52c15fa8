"""`rimm compile`."""

from pathlib import Path
from typing import Annotated

import typer

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.output import TERMINAL
from rimm_cli.views.matrix import show_compiled

app = Verb()

_OUTPUT = "The Bundle to write. With several kernels, the folder for their Bundles."


@app.command()
def compile(
    packs: options.Packs,
    kernels: options.Kernels = None,
    output: Annotated[Path | None, options.option("--output -o", "PATH", _OUTPUT)] = None,
    symbols: options.SymbolsEach = None,
    modules: options.ModulesEach = None,
    types: options.TypesEach = None,
    plugins: options.Plugins = None,
    settings: options.Settings = None,
    site: options.Site = None,
    as_json: options.Json = False,
) -> None:
    """Compile packs into one Bundle for each kernel.

    Example: rimm compile linux-core --kernel vmlinuz -o core.bundle
    """
    chosen, values = options.kernels(kernels, symbols, modules, types), options.settings(settings)
    result = rimmkit.compile(
        packs, chosen, output, plugins=plugins, settings=values, site=site, listener=TERMINAL
    )
    show_compiled(result, as_json)
    raise typer.Exit(result.exit_status())

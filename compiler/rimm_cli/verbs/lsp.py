"""`rimm lsp`."""

from typing import Annotated

import typer

from rimm_cli import options
from rimm_cli.compiling import resolver

app = typer.Typer()


@app.command()
def lsp(
    kernel: options.Kernel = None,
    symbols: options.Symbols = None,
    modules: options.Modules = None,
    plugins: options.Plugins = None,
    _stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,  # Some editors add it.
) -> None:
    """Run the language server on standard input and output. A kernel adds symbols and types."""
    from rimm_compiler.lsp.server import Settings, make_server  # Slow to import.

    settings = Settings(kernel=kernel, symbols=symbols, modules=modules, plugins=plugins or [])
    make_server(settings, lambda file: resolver([str(file.parent)])).start_io()

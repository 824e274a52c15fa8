"""`rimm lsp`."""

from typing import Annotated

import typer

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb

app = Verb()


@app.command()
def lsp(
    kernel: options.Kernel = None,
    symbols: options.Symbols = None,
    modules: options.Modules = None,
    types: options.Types = None,
    plugins: options.Plugins = None,
    _stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,  # Some editors add it.
) -> None:
    """Run the language server for an editor, on standard input and output.

    With --kernel, it also knows that kernel's symbols and types.

    Example: rimm lsp --kernel vmlinuz
    """
    rimmkit.serve_editor(options.kernel(kernel, symbols, modules, types), plugins)

from typing import Annotated

import typer

from rimm_cli import options
from rimm_cli.compiling import compile_matrix, kernel_choices
from rimm_cli.matrix_view import matrix_json, print_matrix
from rimm_cli.output import print_json

app = typer.Typer()


@app.command()
def check(
    packs: options.Packs,
    kernels: options.Kernels = None,
    symbols: options.SymbolsEach = None,
    modules: options.ModulesEach = None,
    plugins: options.Plugins = None,
    settings: options.Settings = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on warnings too.")] = False,
    as_json: options.Json = False,
) -> None:
    """Find the mistakes in packs. With --kernel, also in their symbols and types."""
    matrix = compile_matrix(packs, kernel_choices(kernels, symbols, modules), plugins, settings)
    if as_json:
        print_json(matrix_json(matrix))
    else:
        print_matrix(matrix)
    raise typer.Exit(int(not matrix.ok or (strict and bool(matrix.diagnostics))))

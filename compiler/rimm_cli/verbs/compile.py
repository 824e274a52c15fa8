from pathlib import Path
from typing import Annotated

import typer

from rimm_cli import options
from rimm_cli.compiling import compile_matrix, kernel_choices
from rimm_cli.matrix_view import matrix_json, print_matrix
from rimm_cli.output import out, plain, print_json
from rimm_dsl.errors import RimmError

app = typer.Typer()

_OUTPUT = "The Bundle to write. With several kernels, the folder for their Bundles."


@app.command()
def compile(
    packs: options.Packs,
    kernels: options.Kernels = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", help=_OUTPUT)] = None,
    symbols: options.SymbolsEach = None,
    modules: options.ModulesEach = None,
    plugins: options.Plugins = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
) -> None:
    """Compile packs into one Bundle for each kernel."""
    if not kernels:
        raise RimmError("a pack is compiled for a kernel", "Add --kernel IMAGE.")
    matrix = compile_matrix(packs, kernel_choices(kernels, symbols, modules), plugins, settings)
    written = matrix.write(output) if matrix.ok else []
    if as_json:
        print_json(matrix_json(matrix) | {"bundles": list(map(str, written))})
    else:
        print_matrix(matrix)
        for path in written:
            out.print(plain(f"wrote {path}"), soft_wrap=True)
    raise typer.Exit(int(not matrix.ok))

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli import options
from rimm_cli.bundle_view import print_summary
from rimm_cli.output import print_json
from rimm_compiler.bundle import Bundle
from rimm_compiler.bundle.summary import summarise

app = typer.Typer()


@app.command()
def inspect(
    bundle: Annotated[Path, typer.Argument(help="A file from `rimm compile`.")],
    cpus: Annotated[int, typer.Option(min=1, help="The CPUs of the machine.")] = 2,
    budget_us: Annotated[float, typer.Option(min=1, help="The time for one Bin.")] = 150,
    bins_per_second: Annotated[float, typer.Option(min=0.001, help="The rate of SMIs.")] = 12,
    as_json: options.Json = False,
) -> None:
    """Show a Bundle's Checks, with their Tasks, bytes and estimated time in SMM."""
    summary = summarise(Bundle.read(bundle), cpus, budget_us, bins_per_second)
    (print_json if as_json else print_summary)(summary)

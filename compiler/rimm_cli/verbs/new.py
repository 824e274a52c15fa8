"""`rimm new`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.output import plain
from rimm_compiler.starter import new_pack

app = typer.Typer()


@app.command()
def new(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write it in.")],
    name: Annotated[str, typer.Option(help="Default: the folder's name.")] = "",
) -> None:
    """Write a pack with two Checks and their tests, to start from."""
    made = new_pack(folder, name)
    print(plain(f"Made {made}. Next: rimm test {shlex.quote(str(folder))} --kernel IMAGE"))

"""`rimm verify`: check a file of signed evidence."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.daemon import pass_on
from rimm_cli.options import Json

app = typer.Typer()


@app.command()
def verify(
    file: Annotated[Path, typer.Argument(help="A file from `rimm scan --evidence`.")],
    root: Annotated[
        Path | None, typer.Option(help="The operator's public root key. Default: your own.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 2 if any Check was skipped or baselined.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Verify evidence offline, with public keys alone, and exit as its scan would."""
    pass_on("verify", file, root=root, strict=strict, json=as_json)

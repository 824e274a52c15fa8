"""`rimm verify`: check a file of signed evidence."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.runtime import become_rimmd

app = typer.Typer()


@app.command()
def verify(
    file: Annotated[Path, typer.Argument(help="A file from `rimm scan --evidence`.")],
    root: Annotated[
        Path | None, typer.Option(help="The operator's public root key. Default: your own.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Verify signed Bins and Results offline, with public keys alone."""
    flags = [f"--root={root}"] if root else []
    become_rimmd("verify", *flags, *(["--json"] if as_json else []), "--", file)

"""`rimm doctor`: what is missing on this machine, or wrong with a node."""

from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from rimm_cli.doctor import examine_machine, examine_node
from rimm_cli.options import Json
from rimm_cli.output import out, plain, print_json, quoted

app = typer.Typer()

_STYLES = {"ok": "green", "warning": "bold yellow", "problem": "bold red"}


@app.command()
def doctor(
    node: Annotated[
        str | None, typer.Option(metavar="DIR_OR_ADDRESS", help="Examine this node instead.")
    ] = None,
    credentials: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The certificates for a remote HCM.")
    ] = None,
    attestation_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What pins a remote in-band node's TPM.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say what is missing on this machine, or wrong with a node."""
    notes = list(examine_node(node, credentials, attestation_key) if node else examine_machine())
    if as_json:
        print_json({"notes": [note._asdict() for note in notes]})
    for note in () if as_json else notes:
        status = (f"{note.status:8}", _STYLES[note.status])
        cure = f"\n{'':8}{plain(note.cure)}" if note.cure else ""
        out.print(
            Text.assemble(status, quoted(f"{note.subject}: {note.detail}"), cure), soft_wrap=True
        )
    raise typer.Exit(int(any(note.status == "problem" for note in notes)))

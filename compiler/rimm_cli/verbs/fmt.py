"""`rimm fmt`."""

from typing import Annotated

import typer

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json, Packs, flag
from rimm_cli.output import print_diagnostic, print_json, say

app = Verb()


@app.command()
def fmt(
    packs: Packs,
    check: Annotated[
        bool,
        flag("--check", "Change nothing. Show what would change, and exit 1 if anything would."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Lay out .rimm files in the one standard way. Comments are kept.

    Example: rimm fmt my-pack
    """
    result = rimmkit.fmt(packs, check=check)
    if as_json:
        print_json(result.to_json())
    else:
        for diagnostic in result.diagnostics:
            print_diagnostic(diagnostic)
        for file in result.changed:
            say(*(file.diff() if check else [f"formatted {file.path}"]))
    raise typer.Exit(int(bool(result.diagnostics or (check and result.changed))))

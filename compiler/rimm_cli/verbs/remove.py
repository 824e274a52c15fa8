"""`rimm remove`."""

from typing import Annotated

import typer

from rimm_cli.options import Json
from rimm_cli.project import project_here, show_outcome

app = typer.Typer()


@app.command()
def remove(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Packs that were added.")],
    as_json: Json = False,
) -> None:
    """Remove packs, and the dependencies that nothing else needs."""
    with project_here() as project:
        show_outcome(project.remove(names), as_json)

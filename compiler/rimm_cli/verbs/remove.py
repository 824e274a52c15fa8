"""`rimm remove`."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.options import Json
from rimm_cli.sharing import notify, show_outcome
from rimm_cli.workbench import workbench
from rimm_registry.project import Policy, open_project

app = typer.Typer()


@app.command()
def remove(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Packs that were added.")],
    as_json: Json = False,
) -> None:
    """Remove packs, and the dependencies that nothing else needs."""
    policy = Policy(workbench(), notify)
    with open_project(Path.cwd(), policy) as project:
        show_outcome(project.remove(names), as_json)

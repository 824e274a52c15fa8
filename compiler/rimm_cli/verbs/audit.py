"""`rimm audit`."""

import typer

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json
from rimm_cli.views.project import show_survey

app = Verb()


@app.command()
def audit(as_json: Json = False) -> None:
    """Ask the registries whether the locked packs are still fit to use.

    It exits 1 if one has been yanked, withdrawn or altered, or its publisher revoked. Otherwise it
    exits 2 if a registry gave no fresh answer.

    Example: rimm audit
    """
    survey = rimmkit.audit()
    show_survey(survey, as_json)
    raise typer.Exit(survey.exit_status)

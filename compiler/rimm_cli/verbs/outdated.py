"""`rimm outdated`."""

import typer

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json
from rimm_cli.sharing import Offline
from rimm_cli.views.project import show_outdated

app = Verb()


@app.command()
def outdated(offline: Offline = False, as_json: Json = False) -> None:
    """List the locked packs that have a newer release.

    Example: rimm outdated
    """
    survey = rimmkit.outdated(offline=offline)
    show_outdated(survey, as_json)
    raise typer.Exit(2 * any(pack.status == "unknown" for pack in survey.packs))

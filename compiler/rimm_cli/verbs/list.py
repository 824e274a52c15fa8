"""`rimm list`."""

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json
from rimm_cli.views.project import show_survey

app = Verb()


@app.command("list")
def list_packs(as_json: Json = False) -> None:
    """List the packs that rimm.lock names. No registry is asked.

    Example: rimm list
    """
    show_survey(rimmkit.list_packs(), as_json)

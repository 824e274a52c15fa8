"""`rimm remove`."""

from typing import Annotated

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json, argument
from rimm_cli.output import TERMINAL
from rimm_cli.views.project import show_installed

app = Verb()


@app.command()
def remove(
    names: Annotated[list[str], argument("NAME", "A pack that you added.")], as_json: Json = False
) -> None:
    """Remove packs, and the dependencies that nothing else needs.

    Example: rimm remove acme-sockets
    """
    show_installed(rimmkit.remove(names, listener=TERMINAL), as_json)

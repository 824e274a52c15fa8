"""`rimm hcm`."""

from pathlib import Path
from typing import Any

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json, Plugins
from rimm_cli.rimmd_verbs import borrows, forward, hand_over, help_of
from rimm_dsl.errors import RimmError
from rimm_lab.rimmd import root_public_key

app = Verb(help_of("hcm"))
forward(app, "hcm certify", "hcm revoke")


@app.command(help=help_of("hcm serve"))
@borrows("hcm serve", without=["hosted", "key"])
def serve(plugins: Plugins = None, as_json: Json = False, **options: Any) -> None:
    if ("node" in options) == ("snapshot" in options):
        raise RimmError("an HCM serves one node", "Give --node DIR or --snapshot FILE.")
    if "snapshot" in options:
        options |= {"hosted": rimmkit.firmware.hosted(plugins=plugins), "key": root_public_key()}
    hand_over("hcm serve", as_json, **options)


@app.command(help=help_of("hcm attach"))
@borrows("hcm attach")
def attach(as_json: Json = False, **options: Any) -> None:
    if ("command" in options) == ("serial" in options):
        cure = "Give --serial PORT, or a command such as `-- ssh root@HOST rimm-agent`."
        raise RimmError("there must be one line to the agent", cure)
    hand_over("hcm attach", as_json, **options | {"dir": Path(options["dir"]).absolute()})


forward(app, "hcm connect", "hcm pin", "hcm conform")

"""`rimm sim`."""

from pathlib import Path
from typing import Annotated, Any

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json, option
from rimm_cli.output import TERMINAL, print_json
from rimm_cli.rimmd_verbs import borrows, help_of
from rimm_cli.views.sim import show_simulation

app = Verb()


@app.command(help=help_of("sim"))
@borrows("sim")
def sim(
    csv: Annotated[
        Path | None, option("--csv", "FILE", "Write one row for each combination of settings.")
    ] = None,
    plot: Annotated[
        Path | None, option("--plot", "FILE", "Draw the results as a PNG, SVG or PDF.")
    ] = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    simulation = rimmkit.simulate(csv=csv, plot=plot, listener=TERMINAL, **settings)
    if as_json:
        print_json(simulation.to_json())
    else:
        show_simulation(simulation)

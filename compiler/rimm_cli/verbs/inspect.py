"""`rimm inspect`."""

from pathlib import Path
from typing import Annotated

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json, argument, option
from rimm_cli.output import print_json
from rimm_cli.views.bundle import show_bundle

app = Verb()


@app.command()
def inspect(
    bundle: Annotated[Path, argument("BUNDLE", "A file from `rimm compile`.")],
    cpus: Annotated[int, option("--cpus", "N", "How many CPUs the machine has.", min=1)] = 2,
    budget_us: Annotated[
        float, option("--budget-us", "N", "The time allowed for one Bin, in microseconds.", min=1)
    ] = 150,
    bins_per_second: Annotated[
        float, option("--bins-per-second", "N", "How many Bins run each second.", min=0.001)
    ] = 12,
    as_json: Json = False,
) -> None:
    """Show a Bundle's Checks, with their Tasks, bytes and estimated time in SMM.

    Example: rimm inspect core.bundle --cpus 16
    """
    summary = rimmkit.inspect(
        bundle, cpus=cpus, budget_us=budget_us, bins_per_second=bins_per_second
    )
    if as_json:
        print_json(summary.to_json())
    else:
        show_bundle(summary)

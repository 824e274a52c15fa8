"""`rimm impact`."""

from typing import Annotated

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import option
from rimm_cli.output import TERMINAL, print_json
from rimm_cli.views.impact import show_impact
from rimm_lab.machine import Machine

app = Verb()


@app.command()
def impact(
    kernel: options.Kernel = None,
    modules: options.Modules = None,
    durations_us: Annotated[
        list[int] | None,
        option(
            "--duration-us",
            "N",
            "How many microseconds an SMI lasts.",
            min=1,
            max=200_000,
            show_default="5000, 25000, 100000",
        ),
    ] = None,
    rates: Annotated[
        list[float] | None, option("--rate", "N", "How many SMIs a second.", show_default="2, 5")
    ] = None,
    slices: Annotated[
        int,
        option("--slices", "N", "Also try the longest SMI in so many parts.", min=2, max=100),
    ] = 20,
    seconds: Annotated[
        float, option("--seconds", "N", "How long each workload runs.", min=0.1, max=600)
    ] = 1,
    rounds: Annotated[
        int, option("--rounds", "N", "How often to repeat each measurement.", min=1, max=100)
    ] = 3,
    cpus: options.Cpus = Machine.cpus,
    plots: options.Plots = None,
    as_json: options.Json = False,
) -> None:
    """Hold a lab guest in SMM, and measure what its workloads lose.

    Example: rimm impact --kernel vmlinuz --duration-us 25000 --rate 2
    """
    figures = rimmkit.impact(
        options.kernel(kernel, modules=modules),
        durations_us=durations_us,
        rates=rates,
        slices=slices,
        seconds=seconds,
        rounds=rounds,
        cpus=cpus,
        plots=plots,
        listener=TERMINAL,
    )
    if as_json:
        print_json(figures.to_json())
    else:
        show_impact(figures)

"""`rimm impact`: what SMIs cost the programs that they interrupt."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli import lab, options
from rimm_cli.impact.experiment import measure
from rimm_cli.impact.figures import plan
from rimm_cli.impact.report import show, write_plot
from rimm_cli.output import print_json, progress
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_lab.machine import Machine

app = typer.Typer()


@app.command()
def impact(
    kernel: options.Kernel = None,
    modules: options.Modules = None,
    durations_us: Annotated[
        list[int] | None,
        typer.Option(
            "--duration-us",
            min=1,
            max=200_000,
            help="How long an SMI lasts. Give several.",
            show_default="5000, 25000, 100000",
        ),
    ] = None,
    rates: Annotated[
        list[float] | None,
        typer.Option("--rate", help="SMIs a second. Give several.", show_default="2, 5"),
    ] = None,
    slices: Annotated[
        int, typer.Option(min=2, max=100, help="Also cut the longest SMI into so many.")
    ] = 20,
    seconds: Annotated[float, typer.Option(min=0.1, max=600, help="For each workload.")] = 1,
    rounds: Annotated[int, typer.Option(min=1, max=100, help="More are steadier.")] = 3,
    cpus: lab.Cpus = 2,
    plots: Annotated[Path | None, typer.Option(metavar="DIR", help="Write an SVG here.")] = None,
    as_json: options.Json = False,
) -> None:
    """Hold a lab guest in SMM, and measure what its workloads lose."""
    sweep, slicing = plan(durations_us or (5000, 25_000, 100_000), rates or (2, 5), slices)
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
    machine = Machine(kernel or fetch_kernel("6.1-cloud", progress), modules, cpus=cpus)
    figures = measure(machine, sweep, slicing, seconds, rounds)
    (print_json if as_json else show)(figures)
    if plots:
        write_plot(figures, plots)

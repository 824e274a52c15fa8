"""`rimm sim`: the scheduler simulator."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rimm_cli import sim_view
from rimm_cli.daemon import flags
from rimm_cli.options import Json
from rimm_cli.output import print_json
from rimm_cli.runtime import ask_rimmd

app = typer.Typer()


def _option(text: str, metavar: str = "N") -> Any:
    return typer.Option(help=text, metavar=metavar)


@app.command()
def sim(
    policy: Annotated[str, _option("fcfs, pq, pqb, pqa or pqba.", "LIST")] = "pqba",
    sizes: Annotated[str, _option("Task sizes: uniform, normal or fixed.", "LIST")] = "uniform",
    bin_us: Annotated[str, _option("The size of a Bin, in µs.", "LIST")] = "100",
    bins_per_second: Annotated[str, _option("The rate of Bins.", "LIST")] = "12",
    checks_per_second: Annotated[str, _option("The rate of arrivals.", "LIST")] = "10",
    seed: Annotated[int | None, _option("The first seed. Default: from the clock.")] = None,
    runs: Annotated[int, _option("How many seeds to average over.")] = 1,
    seconds: Annotated[float, _option("How long to simulate.")] = 60,
    cpu_hz: Annotated[float, _option("The clock for ages in cycles.")] = 3e9,
    tasks_per_check: Annotated[int, _option("The Tasks of a synthetic Check.")] = 5,
    task_us: Annotated[
        float | None, _option("The decomposition target and largest Task. Default: the Bin.")
    ] = None,
    max_tasks_per_bin: Annotated[int, _option("The most Tasks in a Bin.")] = 1000,
    priority: Annotated[int | None, _option("Every Check's priority. Default: random.")] = None,
    max_priority: Annotated[int, _option("Random priorities run from 1 to this.")] = 10,
    new_lowest: Annotated[
        bool, typer.Option("--new-lowest", help="Rank each new Check below all before it.")
    ] = False,
    check_us: Annotated[
        str | None, _option("The total costs of Checks that arrive in turn.", "A,B")
    ] = None,
    bundle: Annotated[Path | None, _option("Use this Bundle as the workload.", "FILE")] = None,
    cpus: Annotated[int, _option("The CPUs of the Bundle's node.")] = 2,
    history: Annotated[
        bool, typer.Option("--history", help="List each Bin of the first seed, with its Tasks.")
    ] = False,
    csv: Annotated[Path | None, _option("Write one row for each combination.", "FILE")] = None,
    plot: Annotated[Path | None, _option("Draw a PNG, SVG or PDF.", "FILE")] = None,
    as_json: Json = False,
) -> None:
    """Simulate the scheduler. Each LIST takes values with commas between, and is swept."""
    settings = {
        name: value for name, value in locals().items() if name not in ("csv", "plot", "as_json")
    }
    swept = any("," in text for text in (policy, sizes, bin_us, bins_per_second, checks_per_second))
    settings["history"] = history or bool(plot and not swept)
    _, document = ask_rimmd("sim", *flags(**settings))
    rows = document.get("rows", [document])
    if csv:
        sim_view.write_csv(rows, csv)
    if plot:
        sim_view.draw(rows, plot)
    if not history:
        document.pop("history", None)
    if as_json:
        print_json(document)
    else:
        sim_view.show(rows)

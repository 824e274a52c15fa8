"""The benchmark's figures as SVG files."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from rimm_cli.bench.report import PHASES, Figures, caveat, size_name, speeds


def _speed(figures: Figures) -> Figure:
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    axes, rates = figure.subplots(), speeds(figures)
    bars = axes.barh(list(rates), [rate / 1e6 for rate in rates.values()])
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("MB verified a second")
    return figure


def _phases(figures: Figures) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, costs = figure.subplots(), figures["costs"]["bins"]
    names = [size_name(cost) + ", signed" * cost["signed"] for cost in costs]
    starts = [0.0] * len(costs)
    for phase in PHASES:
        times = [cost["phases_us"][phase] for cost in costs]
        axes.barh(names, times, left=starts, label=phase)
        starts = [start + time for start, time in zip(starts, times, strict=True)]
    axes.invert_yaxis()
    axes.set_xlabel("Median µs of a Bin")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def write_plots(figures: Figures, folder: Path) -> None:
    for name, figure in (("speed", _speed(figures)), ("phases", _phases(figures))):
        figure.suptitle(caveat(figures))
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
            figure.savefig(folder / f"bench-{name}.svg", metadata={"Date": None, "Creator": None})

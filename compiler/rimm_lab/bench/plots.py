"""The benchmark's figures as SVG files."""

from pathlib import Path

from matplotlib.figure import Figure

from rimm_lab.bench.figures import PHASES, BenchFigures
from rimm_lab.plots import save_svg


def _speed(figures: BenchFigures) -> Figure:
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    axes, rates = figure.subplots(), figures.bytes_per_second.by_name()
    bars = axes.barh(list(rates), [rate / 1e6 for rate in rates.values()])
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("MB verified a second")
    return figure


def _phases(figures: BenchFigures) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, costs = figure.subplots(), figures.costs.bins
    names = [cost.size + ", signed" * cost.signed for cost in costs]
    starts = [0.0] * len(costs)
    for phase in PHASES:
        times = [cost.phases_us[phase] or 0 for cost in costs]
        axes.barh(names, times, left=starts, label=phase)
        starts = [start + time for start, time in zip(starts, times, strict=True)]
    axes.invert_yaxis()
    axes.set_xlabel("Median µs of a Bin")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def write_plots(figures: BenchFigures, folder: Path) -> None:
    save_svg(_speed(figures), figures.caveat, folder / "bench-speed.svg")
    save_svg(_phases(figures), figures.caveat, folder / "bench-phases.svg")

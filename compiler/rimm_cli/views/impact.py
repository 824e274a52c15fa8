"""The figures of `rimm impact` as tables."""

from rich.table import Table

from rimm_cli.output import out
from rimm_lab.impact.figures import THROUGHPUTS, Delays, ImpactFigures, LoadFigures

_HEADINGS = (
    "Asked",
    "In SMM",
    *(f"Lost:\n{name}" for name in THROUGHPUTS),
    "Extra\nbilled",
    "Stall\nms",
    "Late ms\np50/p99",
)


def _delays(point: Delays) -> list[str]:
    times = (point.longest_stall_us, point.timer_late_p50_us, point.timer_late_p99_us)
    stall, typical, rare = (f"{time / 1000:.1f}" for time in times)
    return [stall, f"{typical}/{rare}"]


def _table(title: str, quiet: Delays, points: list[LoadFigures]) -> Table:
    table = Table("SMIs", title=title, title_justify="left", box=None, padding=(0, 1, 0, 0))
    for heading in _HEADINGS:
        table.add_column(heading, justify="right")
    table.add_row("none", *[""] * (len(_HEADINGS) - 2), *_delays(quiet))
    for point in points:
        shares = [*point.lost_throughput.values(), point.extra_billed]
        table.add_row(
            str(point.load),
            f"{point.requested_share:.1%}",
            f"{point.smm_share:.1%}{'' if point.load_met else '*'}",
            *(f"{share:.0%}" for share in shares),
            *_delays(point),
        )
    return table


def show_impact(figures: ImpactFigures) -> None:
    out.print(f"{figures.caveat}. Medians of {figures.rounds} rounds.\n")
    out.print(_table("Duration and rate", figures.quiet, figures.sweep))
    out.print(_table("\nOne long SMI, or slices", figures.quiet, figures.slicing))
    if not all(point.load_met for point in figures.sweep + figures.slicing):
        out.print("\n* Not the load asked for: the host was busy, or the SMIs too short for it.")

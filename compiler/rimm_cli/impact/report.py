"""The figures as tables, and as an SVG file."""

from pathlib import Path

from rich.table import Table

from rimm_cli.impact.figures import THROUGHPUTS, Figures, Load
from rimm_cli.output import out

CAVEAT = "Emulated SMM, not hardware times"
_DELAYS = ("longest_stall_us", "timer_late_p50_us", "timer_late_p99_us")
_HEADINGS = (
    "Asked",
    "In SMM",
    *(f"Lost:\n{name}" for name in THROUGHPUTS),
    "Extra\nbilled",
    "Stall\nms",
    "Late ms\np50/p99",
)


def _name(point: Figures) -> str:
    return str(Load(point["duration_us"], point["rate"]))


def _delays(point: Figures) -> list[str]:
    stall, typical, rare = (f"{point[name] / 1000:.1f}" for name in _DELAYS)
    return [stall, f"{typical}/{rare}"]


def _table(title: str, quiet: Figures, points: list[Figures]) -> Table:
    table = Table("SMIs", title=title, title_justify="left", box=None, padding=(0, 1, 0, 0))
    for heading in _HEADINGS:
        table.add_column(heading, justify="right")
    table.add_row("none", *[""] * (len(_HEADINGS) - 2), *_delays(quiet))
    for point in points:
        shares = [*point["lost_throughput"].values(), point["extra_billed"]]
        table.add_row(
            _name(point),
            f"{point['requested_share']:.1%}",
            f"{point['smm_share']:.1%}{'' if point['load_met'] else '*'}",
            *(f"{share:.0%}" for share in shares),
            *_delays(point),
        )
    return table


def show(figures: Figures) -> None:
    out.print(f"{CAVEAT}. Medians of {figures['rounds']} rounds.\n")
    out.print(_table("Duration and rate", figures["quiet"], figures["sweep"]))
    out.print(_table("\nOne long SMI, or slices", figures["quiet"], figures["slicing"]))
    if not all(point["load_met"] for point in figures["sweep"] + figures["slicing"]):
        out.print("\n* Not the load asked for: the host was busy, or the SMIs too short for it.")


def write_plot(figures: Figures, folder: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6.4), layout="constrained")
    (lost, met), (stalls, sliced) = figure.subplots(2, 2)
    sweep = figures["sweep"]
    shares = [100 * point["smm_share"] for point in sweep]
    for name in THROUGHPUTS:
        lost.plot(shares, [100 * x["lost_throughput"][name] for x in sweep], "o", label=name)
    lost.plot(shares, [100 * x["extra_billed"] for x in sweep], "x", label="extra time billed")
    lost.set(xlabel="% of time in SMM", ylabel="% of throughput lost")
    met.plot([100 * point["requested_share"] for point in sweep], shares, "o")
    met.set(xlabel="% of time asked for", ylabel="% of time in SMM")

    durations = [point["duration_us"] / 1000 for point in sweep]
    for key, label in ((_DELAYS[0], "longest stall"), (_DELAYS[2], "timer lateness, p99")):
        stalls.plot(durations, [point[key] / 1000 for point in sweep], "o", label=label)
    stalls.set(xlabel="ms of each SMI", ylabel="ms seen in the guest")
    for axes in (lost, met, stalls):
        axes.axline((0, 0), slope=1, color="grey", linewidth=0.5)
    lost.legend(frameon=False)
    stalls.legend(frameon=False)

    names = ["no SMI", *map(_name, figures["slicing"])]
    longest = [point[_DELAYS[0]] / 1000 for point in (figures["quiet"], *figures["slicing"])]
    sliced.bar_label(sliced.bar(names, longest), fmt="{:.1f}")
    sliced.set(ylabel="Longest stall, ms")
    figure.suptitle(CAVEAT)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "impact"}):
        figure.savefig(folder / "impact.svg", metadata={"Date": None, "Creator": None})

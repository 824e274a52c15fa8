"""The experiment's figures as an SVG file."""

from pathlib import Path

from matplotlib.figure import Figure

from rimm_lab.impact.figures import THROUGHPUTS, ImpactFigures
from rimm_lab.plots import save_svg


def write_plot(figures: ImpactFigures, folder: Path) -> None:
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    (lost, met), (stalls, sliced) = figure.subplots(2, 2)
    sweep = figures.sweep
    shares = [100 * point.smm_share for point in sweep]
    for name in THROUGHPUTS:
        lost.plot(shares, [100 * x.lost_throughput[name] for x in sweep], "o", label=name)
    lost.plot(shares, [100 * x.extra_billed for x in sweep], "x", label="extra time billed")
    lost.set(xlabel="% of time in SMM", ylabel="% of throughput lost")
    met.plot([100 * point.requested_share for point in sweep], shares, "o")
    met.set(xlabel="% of time asked for", ylabel="% of time in SMM")

    durations = [point.duration_us / 1000 for point in sweep]
    stalls.plot(durations, [x.longest_stall_us / 1000 for x in sweep], "o", label="longest stall")
    late = [point.timer_late_p99_us / 1000 for point in sweep]
    stalls.plot(durations, late, "o", label="timer lateness, p99")
    stalls.set(xlabel="ms of each SMI", ylabel="ms seen in the guest")
    for axes in (lost, met, stalls):
        axes.axline((0, 0), slope=1, color="grey", linewidth=0.5)
    lost.legend(frameon=False)
    stalls.legend(frameon=False)

    names = ["no SMI", *(str(point.load) for point in figures.slicing)]
    longest = [point.longest_stall_us / 1000 for point in (figures.quiet, *figures.slicing)]
    sliced.bar_label(sliced.bar(names, longest), fmt="{:.1f}")
    sliced.set(ylabel="Longest stall, ms")
    save_svg(figure, figures.caveat, folder / "impact.svg")

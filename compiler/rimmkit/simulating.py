"""`simulate`: runs the scheduler's simulator, and saves its rows as CSV and as a plot."""

from csv import DictWriter
from pathlib import Path

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_lab.rimmd import ask_rimmd, require_valid
from rimmkit.basics import SILENT, Listener, StrPath
from rimmkit.simulation import HEADLINES, Run, Simulation, figure_text


def simulate(
    *,
    history: bool = False,
    csv: StrPath | None = None,
    plot: StrPath | None = None,
    listener: Listener = SILENT,
    **settings: object,
) -> Simulation:
    """`settings` are the options of `rimm sim`. Each one that takes a list there takes one here."""
    if plot and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        cure = "End it in .png, .svg or .pdf."
        raise RimmError(f"cannot tell what to draw {plot} as", cure, ErrorKind.UNSUPPORTED)
    require_valid("sim", **settings)
    rows = _rows(history, listener, settings)
    simulation = Simulation(rows)
    if csv:
        _write_csv(rows, Path(csv))
    if plot and len(rows) == 1 and not history:  # Its plot shows each Bin of that same seed.
        rows = _rows(True, listener, settings | {"seed": rows[0].settings.seed, "runs": 1})
    if plot:
        _draw(Simulation(rows), Path(plot))
    return simulation


def _rows(history: bool, listener: Listener, settings: dict[str, object]) -> list[Run]:
    _, document = ask_rimmd("sim", history=history, progress=listener.progress, **settings)
    return [Run.model_validate(row) for row in document.get("rows", [document])]


def _write_csv(rows: list[Run], path: Path) -> None:
    flat = [dict(sorted(row.settings.to_json().items())) | row.figures() for row in rows]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = DictWriter(file, list(flat[0]))
        writer.writeheader()
        writer.writerows(flat)


def _draw(simulation: Simulation, path: Path) -> None:
    """One run's Bins over time, or a sweep's headline figures side by side."""
    from matplotlib.figure import Figure  # Slow to import.

    rows, varied = simulation.rows, simulation.varied
    figure = Figure(figsize=(11, min(60, max(3.5, 1 + 0.3 * len(rows)))), layout="constrained")
    if len(rows) == 1:
        bins, axes = rows[0].history, figure.subplots()
        axes.plot([one.at_s for one in bins], [one.work_us for one in bins], ".")
        axes.axhline(rows[0].settings.bin_us, color="grey", linestyle="--")
        axes.set(xlabel="Time (s)", ylabel="Work in the Bin (µs)", ylim=(0, None))
    else:
        labels = [", ".join(figure_text(getattr(r.settings, x)) for x in varied) for r in rows]
        panels = figure.subplots(1, len(HEADLINES), sharey=True, squeeze=False)[0]
        for axes, (name, title) in zip(panels, HEADLINES.items(), strict=True):
            axes.barh(range(len(rows)), [getattr(row, name) for row in rows], tick_label=labels)
            axes.set_title(title)
        panels[0].set_ylabel(", ".join(varied))
        panels[0].invert_yaxis()
    figure.savefig(path)

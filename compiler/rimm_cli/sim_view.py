"""The simulator's rows as a table, as CSV and as a plot."""

import csv
from pathlib import Path
from typing import Any

from rich.table import Table

from rimm_cli.output import out, plain
from rimm_dsl.errors import RimmError

Row = dict[str, Any]

_SWEPT = ("policy", "sizes", "bin_us", "bins_per_second", "checks_per_second")
_HEADLINES = {
    "tasks_per_bin": "Tasks a Bin",
    "work_per_bin_us": "Work a Bin (µs)",
    "waiting_tasks": "Waiting Tasks",
    "oldest_task_age_s": "Oldest Task (s)",
}


def _outputs(row: Row) -> Row:
    return {name: value for name, value in row.items() if name not in ("settings", "history")}


def _varied(rows: list[Row]) -> list[str]:
    return [name for name in _SWEPT if len({row["settings"][name] for row in rows}) > 1]


def _text(value: object) -> str:
    return f"{value:,.2f}".removesuffix(".00") if isinstance(value, float) else str(value)


def show(rows: list[Row]) -> None:
    for row in rows:
        for bin_ in row.get("history", []):
            tasks = " ".join(f"{task['check']}:{task['cost_us']:g}" for task in bin_["tasks"])
            out.print(
                f"{bin_['at_s']:9.3f} s {bin_['work_us']:7.1f} µs  {plain(tasks)}", soft_wrap=True
            )
    table = Table(box=None, pad_edge=False)
    if len(rows) == 1:
        table.add_column(f"seed {rows[0]['settings']['seed']}")
        table.add_column(justify="right")
        for name, value in _outputs(rows[0]).items():
            table.add_row(name, _text(value))
    else:
        varied = _varied(rows)
        for heading in [*varied, *_HEADLINES.values()]:
            table.add_column(heading, justify="right")
        for row in rows:
            cells = [row["settings"][name] for name in varied] + [row[name] for name in _HEADLINES]
            table.add_row(*map(_text, cells))
    out.print(table)


def write_csv(rows: list[Row], path: Path) -> None:
    flat = [row["settings"] | _outputs(row) for row in rows]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(flat[0]))
        writer.writeheader()
        writer.writerows(flat)


def draw(rows: list[Row], path: Path) -> None:
    """One run's Bins over time, or a sweep's headline figures side by side."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise RimmError(f"cannot tell what to draw {path} as", "End it in .png, .svg or .pdf.")
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, min(60, max(3.5, 1 + 0.3 * len(rows)))), layout="constrained")
    if len(rows) == 1:
        bins, axes = rows[0]["history"], figure.subplots()
        axes.plot([one["at_s"] for one in bins], [one["work_us"] for one in bins], ".")
        axes.axhline(rows[0]["settings"]["bin_us"], color="grey", linestyle="--")
        axes.set(xlabel="Time (s)", ylabel="Work in the Bin (µs)", ylim=(0, None))
    else:
        varied = _varied(rows)
        labels = [", ".join(_text(row["settings"][name]) for name in varied) for row in rows]
        panels = figure.subplots(1, len(_HEADLINES), sharey=True, squeeze=False)[0]
        for axes, (name, title) in zip(panels, _HEADLINES.items(), strict=True):
            axes.barh(range(len(rows)), [row[name] for row in rows], tick_label=labels)
            axes.set_title(title)
        panels[0].set_ylabel(", ".join(varied))
        panels[0].invert_yaxis()
    figure.savefig(path)

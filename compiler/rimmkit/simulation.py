"""What the scheduler's simulator gives."""

from dataclasses import dataclass
from typing import Any

from rimm_lab.reports import Report

SWEPT = ("policy", "sizes", "bin_us", "bins_per_second", "checks_per_second")
"""The settings that take a list."""
HEADLINES = {
    "tasks_per_bin": "Tasks a Bin",
    "work_per_bin_us": "Work a Bin (µs)",
    "waiting_tasks": "Waiting Tasks",
    "oldest_task_age_s": "Oldest Task (s)",
}


def figure_text(value: object) -> str:
    return f"{value:,.2f}".removesuffix(".00") if isinstance(value, float) else str(value)


class RunSettings(Report):
    policy: str
    sizes: str
    bin_us: float
    bins_per_second: float
    checks_per_second: float
    seed: int


class SimulatedTask(Report):
    check: int
    cost_us: float


class SimulatedBin(Report):
    at_s: float
    work_us: float
    tasks: list[SimulatedTask]


class Run(Report):
    """The means over the seeds, for one combination of settings."""

    tasks_per_bin: float
    work_per_bin_us: float
    waiting_tasks: float
    oldest_task_age_s: float
    settings: RunSettings
    history: tuple[SimulatedBin, ...] = ()

    def figures(self) -> dict[str, float]:
        """Every figure, by name."""
        return dict(sorted(self.model_dump(exclude={"settings", "history"}).items()))


@dataclass(frozen=True)
class Simulation:
    rows: list[Run]

    @property
    def varied(self) -> list[str]:
        """The settings in which the rows differ."""
        return [x for x in SWEPT if len({getattr(row.settings, x) for row in self.rows}) > 1]

    def to_json(self) -> dict[str, Any]:
        rows = [row.to_json() for row in self.rows]
        return rows[0] if len(rows) == 1 else {"rows": rows}

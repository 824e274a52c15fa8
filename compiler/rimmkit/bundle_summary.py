"""`inspect`: what a Bundle holds, and what running it will cost."""

from pydantic import ValidationError

from rimm_compiler.bundle import Bundle
from rimm_compiler.bundle.summary import summarise
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_lab.reports import Report
from rimmkit.basics import StrPath


class Named(Report):
    name: str


class Versioned(Named):
    version: str


class JudgeSummary(Report):
    kind: str
    summary: tuple[str, ...] = ()


class Cost(Report):
    tasks: int
    bytes: int
    smm_us: float
    exact: bool
    """False for a lower bound, where the rest depends on what a scan finds."""


class CheckSummary(Named, Cost):
    label: str
    """The name, led by its pack's."""
    primitive: str
    judge: JudgeSummary | None = None
    skipped: str | None = None
    error: str | None = None
    """Why it does not fit the kernel, so that every scan ends it as an error."""
    imported: bool = False
    every_ms: int | None = None


class TriggerSummary(Named):
    text: str
    every_ms: int | None = None


class SweepCost(Cost):
    """The cost of running every Check once."""

    bins: int
    seconds: float
    smm_share: float
    """The share of the machine's time that the Checks take on their schedules."""
    cpus: int
    budget_us: float
    bins_per_second: float


class BundleSummary(Report):
    target: Named
    packs: list[Versioned]
    checks: list[CheckSummary]
    triggers: list[TriggerSummary]
    sweep: SweepCost


def inspect(
    bundle: StrPath, *, cpus: int = 2, budget_us: float = 150, bins_per_second: float = 12
) -> BundleSummary:
    """A Bundle's Checks, with estimates for a machine of `cpus` at this budget and rate."""
    summary = summarise(Bundle.read(bundle), cpus, budget_us, bins_per_second)
    try:
        return BundleSummary.model_validate(summary)
    except ValidationError as error:
        cause = f"this Bundle's plan is not valid ({error.errors()[0]['msg']})"
        raise RimmError(cause, "Compile the pack again.", ErrorKind.DAMAGED) from None

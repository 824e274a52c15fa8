"""What a scan found. docs/reference/scan.md describes each member."""

from typing import Literal

from rimm_lab.reports import Failure, MeasuredNode, Report


class Finding(Report):
    message: str
    address: str | None
    symbols: list[str]
    cpu: int | None
    label: str | None = None
    site: str | None = None
    owner: str | None = None
    found: str | None = None
    expected: str | None = None


class CheckReport(Report):
    pack: str
    name: str
    title: str
    severity: str
    status: Literal["unchanged", "changed", "baselined", "skipped", "error"]
    reason: str
    findings: list[Finding]
    transient: list[Finding]
    """Mismatches that were gone when they were measured again."""
    vouched_by: str | None
    """Where the expected value came from."""
    withheld: list[str]
    elements: int
    bytes: int
    cpus: int


class TriggerReport(Report):
    name: str
    status: Literal["clear", "detected", "error"]
    ran: list[str]


class Event(Report):
    """Something that happened to the node or its channel, and not to a Check."""

    kind: str
    message: str


class Work(Report):
    bins: int
    tasks: int


class Outcome(Report):
    exit_status: int
    reason: str


class ScanReport(Report):
    node: MeasuredNode
    checks: list[CheckReport]
    triggers: list[TriggerReport]
    alerts: list[Event]
    notices: list[Event]
    failure: Failure | None
    """Why the scan broke off, if it did."""
    bins: Work
    outcome: Outcome

    @property
    def exit_status(self) -> int:
        """0 if the node was verified and is clean, 1 for a finding, and 2 if nobody can tell."""
        return self.outcome.exit_status

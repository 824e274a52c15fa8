"""What a scan found. docs/reference/scan.md describes each member."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from rimm_lab.reports import Failure, MeasuredNode, Report
from rimmkit.site_report import Approval, SiteReport

_Address = Annotated[str, Field(pattern="^0[xX][0-9a-fA-F]{1,16}$")]
_Bytes = Annotated[str, Field(pattern="^([0-9a-fA-F]{2})*$", max_length=8192)]


class Named(Report):
    """An address, and what is known of it."""

    address: _Address
    name: str | None = None
    owner: str | None = None
    """`kernel`, `none`, or a kind and a name such as `module dummy`. None if nobody can tell."""


class Excerpt(Report):
    """The bytes around a change, in hex."""

    address: _Address
    code: bool
    expected: _Bytes
    """Empty if nothing says what belongs there."""
    found: _Bytes


class Explanation(Report):
    place: Named | None = None
    leads_to: Named | None = None
    excerpts: Sequence[Excerpt] = ()
    names: Sequence[Named] = ()
    """The addresses that the excerpts may refer to."""


class About(Report):
    """What the author of a Check or a trigger tells whoever reads its report."""

    description: str = ""
    tags: Sequence[str] = ()
    attack: Sequence[str] = ()
    """The ATT&CK techniques among the tags, such as `T1014`."""
    references: Sequence[str] = ()
    false_positives: Sequence[str] = ()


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
    cause: str | None = None
    """The judge's words, where `message` is the Check's own."""
    explanation: Explanation | None = None
    approval: Approval | None = None


class CheckReport(About):
    pack: str
    name: str
    title: str
    severity: str
    status: Literal["unchanged", "changed", "baselined", "skipped", "error"]
    reason: str
    findings: list[Finding]
    transient: list[Finding]
    """Mismatches that were gone when they were measured again."""
    approved: Sequence[Finding] = ()
    """What would be findings, if the site file did not approve them."""
    vouched_by: str | None
    """Where the expected value came from."""
    withheld: list[str]
    elements: int
    bytes: int
    cpus: int


class TriggerReport(About):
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
    time: str = ""
    """When the scan began, as in RFC 3339."""
    node: MeasuredNode
    checks: list[CheckReport]
    triggers: list[TriggerReport]
    alerts: list[Event]
    notices: list[Event]
    failure: Failure | None
    """Why the scan broke off, if it did."""
    bins: Work
    outcome: Outcome
    site: SiteReport | None = None

    @property
    def exit_status(self) -> int:
        """0 if the node was verified and is clean, 1 for a finding, and 2 if nobody can tell."""
        return self.outcome.exit_status

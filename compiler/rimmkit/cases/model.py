"""Cases: each Check, trigger or alert that needs a look."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from rimmkit.cases.findings import ExplainedFinding, Explainer
from rimmkit.cases.saved import SavedAlert, SavedScan, Subject

_SEVERITIES = ("critical", "high", "medium", "low", "info")
_AFTER_THE_CHANGES = ("error", "approved")
_LAST_MS = 253_402_300_799_000


@dataclass(frozen=True)
class Case:
    name: str
    """That of a Check or a trigger, as `pack.name`, or else the kind of alert."""
    kind: str
    """`changed`, `detected`, `error`, `approved` by the site file, or another kind of alert."""
    severity: str
    title: str
    node: str
    time: str
    subject: Subject
    """What the report says of the Check or trigger, with its author's description."""
    findings: list[ExplainedFinding]
    alert: SavedAlert | None = None

    @property
    def mark(self) -> str:
        """One word for a heading."""
        return self.kind if self.kind in _AFTER_THE_CHANGES else self.severity

    @property
    def unlisted(self) -> int:
        """How many more findings there were than an alert keeps."""
        return max(0, self.subject.finding_count - len(self.findings))

    @property
    def reason(self) -> str:
        """Unless it only repeats the one finding."""
        messages = [one.finding.message for one in self.findings]
        return "" if messages == [self.subject.reason] else self.subject.reason

    def to_json(self) -> dict[str, object]:
        own = {x: getattr(self, x) for x in ("kind", "severity", "title", "node", "time")}
        known = self.subject.to_json() | own | {"subject": self.name}
        alert = {"alert": self.alert.id} if self.alert else {}
        return known | alert | {"findings": [one.to_json() for one in self.findings]}


def _title(subject: Subject) -> str:
    """A Check's title says what should hold, and a trigger's what has gone wrong."""
    if subject.status == "error":
        return "It could not be measured"
    if subject.status == "changed" and subject.title:
        return f"Not true: {subject.title}"
    return subject.title or f"{subject.name} {subject.status}"


def cases_of_scan(scan: SavedScan, explainer: Explainer) -> Iterator[Case]:
    def case(name: str, kind: str, severity: str, title: str, subject: Subject) -> Case:
        findings = [explainer.explain(finding) for finding in subject.findings]
        return Case(name, kind, severity, title, scan.node.name, scan.time, subject, findings)

    for check in scan.checks:
        if check.status in ("changed", "error"):
            severity = check.severity if check.status == "changed" else "medium"
            yield case(check.full_name, check.status, severity, _title(check), check)
        if check.approved:
            changes = {"findings": check.approved, "approved": (), "reason": ""}
            title = "The site file approves these findings"
            yield case(check.full_name, "approved", "info", title, check.model_copy(update=changes))
    for trigger in scan.triggers:
        if trigger.status == "detected":
            yield case(trigger.full_name, "detected", trigger.severity, _title(trigger), trigger)
    for event in scan.alerts:
        yield case(event.kind, event.kind, "high", event.message, Subject())


def case_of_alert(alert: SavedAlert, explainer: Explainer) -> Case:
    subject = alert.detail or Subject()
    since = timedelta(milliseconds=min(max(alert.seen_at_ms, 0), _LAST_MS))
    time = f"{datetime.fromtimestamp(0, UTC) + since:%Y-%m-%dT%H:%M:%SZ}"
    findings = [explainer.explain(finding) for finding in subject.findings]
    name = alert.subject or alert.kind
    return Case(
        name, alert.kind, alert.severity, alert.title, alert.node, time, subject, findings, alert
    )


def worst_first(cases: Iterable[Case]) -> list[Case]:
    order = {mark: rank for rank, mark in enumerate((*_SEVERITIES, *_AFTER_THE_CHANGES))}
    return sorted(cases, key=lambda case: order.get(case.mark, 0))

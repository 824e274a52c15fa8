"""Reads a report or alerts as any release may have saved them."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.text import text_of
from rimm_lab.reports import Failure, MeasuredNode, Report
from rimmkit.scan_report import About, Event, Finding, Outcome
from rimmkit.site_report import SiteReport

_CURE = "Give the output of `rimm scan --json` or `rimm alerts --json`, or a file of evidence."


class Subject(About):
    """A Check or a trigger in a report, or the detail of an alert."""

    pack: str = ""
    name: str = ""
    title: str = ""
    severity: str = "medium"
    status: str = ""
    reason: str = ""
    findings: Sequence[Finding] = ()
    approved: Sequence[Finding] = ()
    finding_count: int = 0
    withheld: Sequence[str] = ()
    caveats: Sequence[str] = ()

    @property
    def full_name(self) -> str:
        return f"{self.pack}.{self.name}"


class SavedPack(Report):
    name: str
    version: str


class SavedScan(Report):
    time: str = ""
    version: str = ""
    packs: Sequence[SavedPack] = ()
    node: MeasuredNode
    checks: Sequence[Subject]
    triggers: Sequence[Subject] = ()
    alerts: Sequence[Event] = ()
    failure: Failure | None = None
    outcome: Outcome | None = None
    site: SiteReport | None = None


class SavedAlert(Report):
    id: int
    node: str
    kind: str
    subject: str
    severity: str
    title: str
    detail: Subject | None = None
    seen_at_ms: int
    resolved_at_ms: int | None = None


def documents_in(content: bytes, name: str) -> list[Any]:
    """One JSON document, or one on each line, as in the daemon's `jsonl` output."""
    try:
        text = text_of(content)
        try:
            return [json.loads(text)]
        except json.JSONDecodeError as error:
            if not text[error.pos :].strip() or "\n" in text[: error.pos].strip():
                raise
            return [json.loads(line) for line in text.split("\n") if line.strip()]
    except (ValueError, RecursionError) as error:
        raise RimmError(f"{name} is not JSON: {error}", _CURE) from None


def is_evidence(documents: Sequence[Any]) -> bool:
    return any(isinstance(one, dict) and "rimm_evidence" in one for one in documents)


def content_of(documents: Sequence[Any], name: str) -> SavedScan | list[SavedAlert]:
    """Of several messages about one alert, the last counts."""
    alerts: dict[int, SavedAlert] = {}
    try:
        for document in documents:
            match document:
                case (
                    {"rimm_evidence": _, "report": scan}
                    | {"record": {"report": scan}}
                    | ({"checks": _, "node": _} as scan)
                ) if len(documents) == 1:
                    return SavedScan.model_validate(scan)
                case {"alerts": [*listed]} if "checks" not in document:
                    alerts |= {one.id: one for one in map(SavedAlert.model_validate, listed)}
                case {"alert": alert} | ({"kind": _, "seen_at_ms": _} as alert):
                    one = SavedAlert.model_validate(alert)
                    alerts[one.id] = one
                case {"event": "heartbeat"}:
                    continue
                case {"error": {"cause": str(cause)}}:
                    raise RimmError(f"{name} holds only a failure: {cause}", "Scan again.")
                case _:
                    raise RimmError(f"{name} holds neither one scan's report nor alerts", _CURE)
    except ValidationError as errors:
        first = errors.errors()[0]
        cause = f"{name} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise RimmError(cause, _CURE, ErrorKind.DAMAGED) from None
    return list(alerts.values())

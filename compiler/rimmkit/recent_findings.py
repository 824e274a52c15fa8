"""Remembers the findings that can be approved, so that `rimm approve` needs only their ids."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from rimm_compiler.paths import cache_dir, drop_stale, write_atomically
from rimmkit.scan_report import CheckReport, Finding

_KEEP_S = 30 * 86_400


class Seen(BaseModel):
    """A finding, and the `pack.name` of its Check."""

    check: str
    finding: Finding

    @property
    def id(self) -> str | None:
        return self.finding.approval.id if self.finding.approval else None

    @property
    def module(self) -> str | None:
        """The name of the module whose file approves it, if that is how it is approved."""
        return self.finding.approval.module if self.finding.approval else None


class _Kept(BaseModel):
    findings: list[Seen]


def findings_in(checks: Iterable[CheckReport]) -> Iterator[Seen]:
    """With the transients that can be approved: a short-lived program is never more than that."""
    for check in checks:
        brief = (finding for finding in check.transient if finding.approval)
        for finding in (*check.findings, *brief):
            yield Seen(check=f"{check.pack}.{check.name}", finding=finding)


def remember(checks: Iterable[CheckReport]) -> None:
    if approvable := [seen for seen in findings_in(checks) if seen.id]:
        name = hashlib.sha256(" ".join(sorted(str(x.id) for x in approvable)).encode()).hexdigest()
        kept = _Kept(findings=approvable).model_dump_json(exclude_unset=True).encode()
        with suppress(OSError):  # A full disk must not cost the report.
            folder = cache_dir("approvable")
            write_atomically(folder / f"{name[:32]}.json", kept, 0o600)
            drop_stale(folder.iterdir(), _KEEP_S)


def recalled() -> Iterator[Seen]:
    for file in cache_dir("approvable").glob("*.json"):
        with suppress(OSError, ValidationError):
            yield from _Kept.model_validate_json(file.read_bytes()).findings

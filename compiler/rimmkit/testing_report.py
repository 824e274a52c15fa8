"""What the tests of some packs came to."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

from rimm_lab.reports import MeasuredNode, Report
from rimmkit.site_report import SiteReport

Status = Literal["passed", "failed", "skipped", "error"]


class InPack(Report):
    pack: str
    name: str


class PackTest(InPack):
    """One `test` block."""

    status: Status
    reason: str
    seconds: float
    changes: list[str]
    """What its tampers did."""

    def details(self) -> list[str]:
        """Why it did not pass."""
        tampers = [f"tamper: {change}" for change in self.changes]
        return [self.reason, *tampers] if self.status != "passed" else []


class Attempt(Report):
    what: str
    passed: bool


class DrilledCheck(InPack):
    """The automatic drills of one Check."""

    status: Status
    reason: str
    attempts: list[Attempt]


class KernelTests(Report):
    kernel: str
    node: MeasuredNode | None
    tests: list[PackTest]
    drills: list[DrilledCheck]
    uncovered: list[InPack]
    """The Checks that no test shows to change."""
    site: SiteReport | None = None


@dataclass(frozen=True)
class Tested:
    kernels: list[KernelTests]
    covered: set[tuple[str, str]] = field(default_factory=set)
    """The pack and name of each Check that a test covers on some kernel."""

    @property
    def tests(self) -> list[PackTest]:
        return [test for kernel in self.kernels for test in kernel.tests]

    @property
    def drills(self) -> list[DrilledCheck]:
        return [check for kernel in self.kernels for check in kernel.drills]

    @property
    def summary(self) -> dict[str, int]:
        counts = Counter(test.status for test in self.tests)
        return {status: counts[status] for status in get_args(Status)}

    def exit_status(self, strict: bool = False) -> int:
        """A failure outranks an error, and having tested nothing is an error."""
        summary, drills = self.summary, {check.status for check in self.drills}
        if summary["failed"] or "failed" in drills:
            return 1
        if summary["error"] or "error" in drills or not summary["passed"]:
            return 2
        passed = {(x.pack, x.name) for x in self.tests if x.status == "passed"}
        never_ran = {(x.pack, x.name) for x in self.tests} - passed
        uncovered = {(x.pack, x.name) for k in self.kernels for x in k.uncovered} - self.covered
        return int(strict and bool(never_ran or uncovered))

    def to_json(self) -> dict[str, object]:
        """One document for all the kernels."""
        return {
            "kernels": [
                {"name": k.kernel, "node": k.node and k.node.to_json()}
                | ({"site": k.site.to_json()} if k.site else {})
                for k in self.kernels
            ],
            "tests": [row for k in self.kernels for row in _rows(k, k.tests)],
            "uncovered": [row for k in self.kernels for row in _rows(k, k.uncovered)],
            "drills": [row for k in self.kernels for row in _rows(k, k.drills)],
            "summary": self.summary,
        }


def _rows(kernel: KernelTests, items: Iterable[Report]) -> list[dict[str, object]]:
    return [{"kernel": kernel.kernel, **item.to_json()} for item in items]

"""The report of `rimm test`."""

from collections import Counter

from rich.text import Text

from rimm_cli.output import out
from rimm_cli.views.site import show_site
from rimm_dsl.text import plain
from rimmkit.testing_report import InPack, KernelTests, Tested

_STYLES = {"passed": "green", "failed": "bold red", "skipped": "dim", "error": "bold yellow"}


def _line(status: str, text: str) -> None:
    out.print(Text.assemble((f"{status:8}", _STYLES.get(status, "")), plain(text)), soft_wrap=True)


def _show_kernel(report: KernelTests) -> None:
    how = ""
    if report.node:
        hosted = report.node.platform == "hosted"
        how = ", by the hosted Inspector on a snapshot" if hosted else ", live, from SMM"
    out.print(Text.assemble((plain(report.kernel), "bold"), how), soft_wrap=True)
    packs = {item.pack for item in (*report.tests, *report.uncovered, *report.drills)}

    def name(item: InPack) -> str:
        return f"{item.pack}/{item.name}" if len(packs) > 1 else item.name

    for test in report.tests:
        _line(test.status, name(test))
        for detail in test.details():
            _line("", f"  {detail}")
    if drills := report.drills:
        passed = [check for check in drills if check.status == "passed"]
        made = sum(len(check.attempts) for check in passed)
        summary = f"{made} automatic drills passed, for {len(passed)} of {len(drills)} Checks"
        out.print(summary, soft_wrap=True)
    for check in drills:
        if check.status != "passed":
            _line(check.status, f"{name(check)}: {check.reason}")
    if report.uncovered:
        names = plain(", ".join(map(name, report.uncovered)))
        out.print(Text.assemble(("Not covered by any test: ", "cyan"), names), soft_wrap=True)
    show_site(report.site)
    out.print()


def show_tests(tested: Tested) -> None:
    for report in tested.kernels:
        _show_kernel(report)
    counts = Counter(tested.summary)
    counts["failed"] += sum(check.status == "failed" for check in tested.drills)
    parts = [Text(f"{counts[s]} {s}", style=style) for s, style in _STYLES.items() if counts[s]]
    out.print(Text(", ").join(parts) if parts else "There is no test to run.")

"""The reports of `rimm test`: for a terminal, and as JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from rich.text import Text

from rimm_cli.output import out, plain

Document = dict[str, Any]

_STYLES = {"passed": "green", "failed": "bold red", "skipped": "dim", "error": "bold yellow"}
_JUNIT_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped"}


def _line(status: str, text: str) -> None:
    out.print(Text.assemble((f"{status:8}", _STYLES.get(status, "")), plain(text)), soft_wrap=True)


def _details(test: Document) -> list[str]:
    tampers = [f"tamper: {change}" for change in test["changes"]]
    return [test["reason"], *tampers] if test["status"] != "passed" else []


def _as_test(check: Document) -> Document:
    return check | {"name": f"automatic drills of {check['name']}", "seconds": 0, "changes": []}


def _show_kernel(report: Document) -> None:
    how = ""
    if node := report["node"]:
        hosted = node["platform"] == "hosted"
        how = ", by the hosted Inspector on a snapshot" if hosted else ", live, from SMM"
    out.print(Text.assemble((plain(report["kernel"]), "bold"), how), soft_wrap=True)
    several_packs = (
        len({item["pack"] for item in (*report["tests"], *report["uncovered"], *report["drills"])})
        > 1
    )

    def name(item: Document) -> str:
        return f"{item['pack']}/{item['name']}" if several_packs else str(item["name"])

    for test in report["tests"]:
        _line(test["status"], name(test))
        for detail in _details(test):
            _line("", f"  {detail}")
    if drills := report["drills"]:
        passed = [check for check in drills if check["status"] == "passed"]
        made = sum(len(check["attempts"]) for check in passed)
        summary = f"{made} automatic drills passed, for {len(passed)} of {len(drills)} Checks"
        out.print(summary, soft_wrap=True)
    for check in drills:
        if check["status"] != "passed":
            _line(check["status"], f"{name(check)}: {check['reason']}")
    if report["uncovered"]:
        names = plain(", ".join(map(name, report["uncovered"])))
        out.print(Text.assemble(("Not covered by any test: ", "cyan"), names), soft_wrap=True)
    out.print()


def show_tests(reports: Sequence[Document]) -> None:
    for report in reports:
        _show_kernel(report)
    counts = Counter(test["status"] for report in reports for test in report["tests"])
    counts.update(x["status"] for r in reports for x in r["drills"] if x["status"] == "failed")
    parts = [Text(f"{counts[s]} {s}", style=style) for s, style in _STYLES.items() if counts[s]]
    out.print(Text(", ").join(parts) if parts else "There is no test to run.")


def junit(reports: Sequence[Document]) -> bytes:
    """One suite for each kernel."""
    root = ElementTree.Element("testsuites", name="rimm test")
    for report in reports:
        faults = [x for x in report["drills"] if x["status"] in ("failed", "error")]
        tests = report["tests"] + [_as_test(check) for check in faults]
        counts = Counter(test["status"] for test in tests)
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=plain(report["kernel"]),
            tests=str(counts.total()),
            failures=str(counts["failed"]),
            errors=str(counts["error"]),
            skipped=str(counts["skipped"]),
            time=f"{sum(test['seconds'] for test in report['tests']):.3f}",
        )
        for test in tests:
            names = {"classname": plain(test["pack"]), "name": plain(test["name"])}
            case = ElementTree.SubElement(suite, "testcase", names, time=f"{test['seconds']:.3f}")
            if tag := _JUNIT_TAGS.get(test["status"]):
                problem = ElementTree.SubElement(case, tag, message=plain(test["reason"]))
                problem.text = "\n".join(map(plain, _details(test)))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"

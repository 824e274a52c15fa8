"""The results of tests as JUnit XML."""

from collections import Counter
from xml.etree import ElementTree

from rimm_dsl.text import plain
from rimmkit.testing_report import DrilledCheck, PackTest, Tested

MAGIC = b"<?xml"
_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped"}


def _as_test(check: DrilledCheck) -> PackTest:
    return PackTest(
        pack=check.pack,
        name=f"automatic drills of {check.name}",
        status=check.status,
        reason=check.reason,
        seconds=0,
        changes=[],
    )


def junit_xml(tested: Tested) -> bytes:
    """One suite for each kernel."""
    root = ElementTree.Element("testsuites", name="rimm test")
    for report in tested.kernels:
        faults = [check for check in report.drills if check.status in ("failed", "error")]
        tests = report.tests + [_as_test(check) for check in faults]
        counts = Counter(test.status for test in tests)
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=plain(report.kernel),
            tests=str(counts.total()),
            failures=str(counts["failed"]),
            errors=str(counts["error"]),
            skipped=str(counts["skipped"]),
            time=f"{sum(test.seconds for test in report.tests):.3f}",
        )
        for test in tests:
            names = {"classname": plain(test.pack), "name": plain(test.name)}
            case = ElementTree.SubElement(suite, "testcase", names, time=f"{test.seconds:.3f}")
            if tag := _TAGS.get(test.status):
                problem = ElementTree.SubElement(case, tag, message=plain(test.reason))
                problem.text = "\n".join(map(plain, test.details()))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"

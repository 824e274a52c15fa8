"""Cases as a log of the Static Analysis Results Interchange Format (SARIF), version 2.1.0."""

import hashlib
import json
import re
from collections.abc import Sequence
from importlib.metadata import version
from urllib.parse import quote

from rimmkit.cases.findings import ExplainedFinding
from rimmkit.cases.model import Case
from rimmkit.cases.saved import SavedScan

Json = dict[str, object]

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
# SARIF's level, and the score from 0 to 10 by which code-scanning services sort.
_LEVELS = {
    "critical": ("error", "9.5"),
    "high": ("error", "8.0"),
    "medium": ("warning", "5.5"),
    "low": ("note", "2.0"),
    "info": ("note", "0.0"),
}
_WEB_ADDRESS = re.compile(r"https?://[A-Za-z0-9._~:/?#@!$&'()*+,;=%-]+")


def is_web_address(text: str) -> bool:
    return bool(_WEB_ADDRESS.fullmatch(text))


def sarif_of(cases: Sequence[Case], scan: SavedScan | None) -> Json:
    """A Check that failed is a notification, and makes the run unsuccessful."""
    found = [case for case in cases if case.kind != "error"]
    rules: dict[str, Json] = {}
    for case in found:
        rules.setdefault(case.name, _rule(case))
    indexes = {name: index for index, name in enumerate(rules)}
    results = [
        _result(case, finding) | {"ruleIndex": indexes[case.name]}
        for case in found
        for finding in [*case.findings] or (None,)
    ]
    failures = [f"{x.name}: {x.subject.reason or x.title}" for x in cases if x.kind == "error"]
    invocation: Json = {}
    if scan:
        failures += [scan.failure.cause] if scan.failure else []
        invocation |= {"startTimeUtc": scan.time} if scan.time else {}
    if scan and scan.outcome:
        failures += [scan.outcome.reason] * (scan.outcome.exit_status == 2)
        invocation |= {
            "exitCode": scan.outcome.exit_status,
            "exitCodeDescription": scan.outcome.reason,
        }
    invocation["executionSuccessful"] = not failures
    invocation["toolExecutionNotifications"] = [
        {"level": "error", "message": _message(text)} for text in failures
    ]
    release = (scan and scan.version) or version("rimmkit")
    run: Json = {
        "tool": {"driver": {"name": "rimmkit", "version": release, "rules": [*rules.values()]}},
        "invocations": [invocation],
        "results": results,
    }
    if scan:
        statuses = {check.full_name: check.status for check in scan.checks}
        site = {"site": scan.site.to_json()} if scan.site else {}
        run["properties"] = {"node": scan.node.to_json(), "checks": statuses, **site}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _message(text: str) -> Json:
    """In SARIF's text, braces are placeholders and square brackets make a link."""
    return {"text": re.sub(r"[\[\]\\]", r"\\\g<0>", re.sub(r"[{}]", r"\g<0>\g<0>", text))}


def _rule(case: Case) -> Json:
    about, (level, score) = case.subject, _LEVELS.get(case.severity, _LEVELS["medium"])
    rule: Json = {
        "id": case.name,
        "shortDescription": _message(about.title or case.name),
        "defaultConfiguration": {"level": level},
        "properties": {
            "tags": list(dict.fromkeys(["security", *about.tags])),
            "security-severity": score,
            "attack": list(about.attack),
            "references": list(about.references),
            "false_positives": list(about.false_positives),
        },
    }
    rule |= {"fullDescription": _message(about.description)} if about.description else {}
    link = next(filter(is_web_address, about.references), None)
    return rule | ({"helpUri": link} if link else {})


def _result(case: Case, explained: ExplainedFinding | None) -> Json:
    artifact = {"uri": quote(case.node or "node", errors="replace")}
    location: Json = {"physicalLocation": {"artifactLocation": artifact}}
    result: Json = {
        "ruleId": case.name,
        "level": _LEVELS.get(case.severity, _LEVELS["medium"])[0],
        "message": _message(": ".join(filter(None, (case.title, case.subject.reason)))),
        "locations": [location],
    }
    if not explained:
        return result
    finding, place = explained.finding, explained.place and explained.place.name
    if name := place or next(iter(finding.symbols), None):
        location["logicalLocations"] = [
            {"name": name.partition("+")[0], "fullyQualifiedName": name}
        ]
    if why := explained.approved_because:
        result["suppressions"] = [{"kind": "external", "status": "accepted", "justification": why}]
    # A symbol is the same after a reboot, and an address is not.
    identity = json.dumps([case.name, place or finding.address, finding.label, finding.cpu])
    return result | {
        "message": _message(": ".join(filter(None, (explained.heading, finding.message)))),
        "partialFingerprints": {"place/v1": hashlib.sha256(identity.encode()).hexdigest()},
        "properties": explained.to_json(),
    }

"""`explain`: the findings of a report or of alerts in full, and in other tools' formats."""

import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rimm_dsl.diagnostics import did_you_mean
from rimm_dsl.errors import ErrorKind, RimmError, kind_of
from rimm_lab.rimmd import ask_rimmd, running
from rimmkit.basics import SILENT, KernelLike, Listener, StrPath, words_of
from rimmkit.cases.findings import Explainer
from rimmkit.cases.model import Case, case_of_alert, cases_of_scan, worst_first
from rimmkit.cases.saved import SavedScan, content_of, documents_in, is_evidence
from rimmkit.kernels import kernels_of
from rimmkit.scan_report import ScanReport

Format = Literal["ocsf", "sarif", "html"]

MAX_BYTES = 1 << 30
_EVERY_ALERT = (1 << 32) - 1
_UNVERIFIED = (
    "This was read from evidence whose signatures were not checked. `rimm verify` does that."
)


@dataclass(frozen=True)
class Explained:
    cases: list[Case]
    """Each Check, trigger or alert that needs a look, the worst first."""
    scan: SavedScan | None
    """None if the cases come from alerts."""
    notes: list[str]

    def to_json(self) -> dict[str, object]:
        return {"cases": [case.to_json() for case in self.cases], "notes": self.notes}

    def export(self, format: Format) -> str:
        """The text of a file for another tool, or of a page for a ticket."""
        match format:
            case "html":
                from rimmkit.cases.html import html_of

                return html_of(self.cases, self.scan, self.notes)
            case "sarif":
                from rimmkit.cases.sarif import sarif_of

                return json.dumps(sarif_of(self.cases, self.scan), indent=2)
            case "ocsf":
                return json.dumps(self._ocsf(), indent=2)
        raise RimmError(f"there is no format `{format}`", "Choose ocsf, sarif or html.")

    def _ocsf(self) -> object:
        """`rimmd` makes it, as its daemon sends the same."""
        alerts = [case.alert.to_json() for case in self.cases if case.alert]
        with running("ocsf") as run:
            run.input.write(json.dumps(self.scan.to_json() if self.scan else alerts).encode())
            run.input.close()
            return run.parse(run.output.read())


def explain(
    source: ScanReport | Mapping[str, Any] | StrPath,
    only: str | Iterable[str] = (),
    *,
    kernel: KernelLike | None = None,
    listener: Listener = SILENT,
) -> Explained:
    """Spell out the findings of a report, of alerts or of evidence, or of a file that holds one.

    `only` names Checks, triggers or the numbers of alerts. With `kernel`, its modules' files name
    their functions.
    """
    name = "the document"
    if isinstance(source, str | Path):
        name = "standard input" if source == "-" else str(source)
        documents = documents_in(_read(source), name)
    else:
        documents = [source.to_json() if isinstance(source, ScanReport) else source]
    content, wanted = content_of(documents, name), words_of(only)
    explainer = Explainer(next(iter(kernels_of(kernel, listener)), None))
    notes = [_UNVERIFIED] * is_evidence(documents)
    if not isinstance(content, SavedScan):
        names = [{str(alert.id), alert.subject, _bare(alert.subject)} for alert in content]
        chosen = _chosen(content, names, wanted, name)
        return Explained(worst_first(case_of_alert(x, explainer) for x in chosen), None, notes)

    if not isinstance(source, ScanReport) and (target := explainer.target):  # noqa: SIM102
        if target.name != content.node.kernel:
            cause = f"{name} is about {content.node.kernel}, and --kernel gives {target.name}"
            raise RimmError(cause, "Give that kernel, or none.", ErrorKind.OTHER_KERNEL)
    if wanted:
        subjects = [*content.checks, *content.triggers]
        kept = _chosen(subjects, [{x.name, x.full_name} for x in subjects], wanted, name)
        parts = {"checks": content.checks, "triggers": content.triggers, "alerts": ()}
        content = content.model_copy(
            update={part: [x for x in items if x in kept] for part, items in parts.items()}
        )
        notes.append(f"Only a part of the scan is shown: {', '.join(wanted)}.")
    return Explained(worst_first(cases_of_scan(content, explainer)), content, notes)


def explain_alerts(
    ids: Iterable[int] = (),
    *,
    kernel: KernelLike | None = None,
    listener: Listener = SILENT,
    config: StrPath | None = None,
    url: str | None = None,
    token_file: StrPath | None = None,
) -> Explained:
    """The same for a daemon's alerts of these numbers, or else for all its open ones."""
    wanted = list(map(str, ids))
    daemon = {"config": config, "url": url, "token_file": token_file}
    answer = ask_rimmd(
        "alerts list", all=bool(wanted), limit=_EVERY_ALERT, progress=listener.progress, **daemon
    )
    known = {str(alert["id"]) for alert in answer.document["alerts"]}
    if lacking := [one for one in wanted if one not in known]:
        cure = "`rimm alerts --all` lists them."
        raise RimmError(f"there is no alert {lacking[0]}", cure, ErrorKind.NOT_FOUND)
    return explain(answer.document, wanted, kernel=kernel, listener=listener)


def _bare(subject: str) -> str:
    return subject.partition(".")[2]


def _chosen(items: list[Any], names: list[set[str]], wanted: list[str], where: str) -> list[Any]:
    known = {name for own in names for name in own if name}
    for name in wanted:
        if name not in known:
            cause = f"{where} has no Check, trigger or alert `{name}`"
            cure = did_you_mean(name, sorted(known), "Name none, and all are explained.")
            raise RimmError(cause, cure, ErrorKind.NOT_FOUND)
    return [x for x, own in zip(items, names, strict=True) if not wanted or own & set(wanted)]


def _read(path: StrPath) -> bytes:
    """A dump that is given by mistake must not be read whole."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            start = file.read(4096)
            is_json = start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1] in (b"{", b"[", b"")
            content = start + (file.read(MAX_BYTES) if is_json else b"")
    except OSError as error:
        cure = "Give a report's file, or an alert's number with --config."
        raise RimmError(f"cannot read {path}: {error.strerror}", cure, kind_of(error)) from None
    if len(content) > MAX_BYTES:
        raise RimmError(f"{path} is over the limit of 1 GiB", "Split it.", ErrorKind.LIMIT)
    return content

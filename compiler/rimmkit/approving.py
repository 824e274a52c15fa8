"""`approve`: record in the site file that what was found is intended."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from rimm_compiler.os.linux.modules import find_module_files, identify
from rimm_compiler.site import FILE_NAME
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.text import plain, text_of
from rimm_lab.reports import Report
from rimm_lab.rimmd import ask_rimmd, running
from rimmkit.basics import (
    SILENT,
    KernelLike,
    Listener,
    Paths,
    Settings,
    StrPath,
    paths_of,
    words_of,
)
from rimmkit.compiling import Packs, bundle_for
from rimmkit.locked import plugin_folders
from rimmkit.recent_findings import Seen, findings_in, recalled
from rimmkit.scan_report import CheckReport, ScanReport
from rimmkit.scanning import scan
from rimmkit.site_file import site_path

_PLACEHOLDER = "WHY"
_ALL_ALERTS = 100_000


class Recorded(Report):
    check: str | None
    module: str | None
    """The copy of a module's file, from the site file's folder."""
    what: str | None
    content: str
    new: bool
    """False if the site file had it already."""


@dataclass
class Approved:
    file: Path
    approvals: list[Recorded] = field(default_factory=list)
    left: list[Seen] = field(default_factory=list)
    """The findings that were not approved: they cannot be, or they need a module's file."""
    unmeasured: list[str] = field(default_factory=list)
    """The reference node's Checks that ended as errors, and its alerts."""
    daemon_warnings: list[str] | None = None
    """None unless a daemon has reloaded the file."""

    @property
    def exit_status(self) -> int:
        return 1 if self.left else 2 if self.unmeasured else 0

    def to_json(self) -> dict[str, object]:
        return {
            "file": str(self.file),
            "approvals": [approval.to_json() for approval in self.approvals],
            "left": [{"check": seen.check, **seen.finding.to_json()} for seen in self.left],
            "unmeasured": self.unmeasured,
            "reloaded": self.daemon_warnings is not None,
            "warnings": self.daemon_warnings or [],
        }


@dataclass(frozen=True)
class _Ledger:
    """The site file, and the terms on which approvals go into it."""

    site: Path | None
    config: StrPath | None
    reason: str
    by: str | None
    expires: str | None

    def open(self) -> Approved:
        """Makes the file if it is missing. Bad terms are refused now, and not after a scan."""
        if self.reason.strip() in ("", _PLACEHOLDER):
            cure = 'Say why this is intended, as in --reason "the storage driver, ticket 4711".'
            raise RimmError("an approval needs a reason", cure)
        return self.add(Approved(Path()), [])

    def add(self, done: Approved, approvals: Sequence[dict[str, str]]) -> Approved:
        with running(
            "site",
            site=self.site,
            config=self.config,
            approve=self.reason,
            by=self.by,
            expires=self.expires,
        ) as run:
            with suppress(BrokenPipeError), run.input:
                run.input.write(json.dumps(approvals).encode())
            answer = run.parse(run.output.read())
        done.file = Path(answer["file"])
        done.approvals += map(Recorded.model_validate, answer["approvals"])
        done.daemon_warnings = answer["daemon"] and answer["daemon"]["warnings"]
        return done


def _module(file: Path) -> dict[str, str]:
    name, release = identify(file)
    return {"module": str(file), "what": plain(f"the module {name}, for {release}")}


def _content(seen: Seen) -> dict[str, str]:
    finding = seen.finding
    assert finding.approval and finding.approval.content
    what = {"what": plain(finding.label)} if finding.label else {}
    return {"check": seen.check, "content": finding.approval.content, **what}


def _files_for(findings: Iterable[Seen], given: Sequence[Path]) -> dict[Path, str]:
    """Each file that is given, and from each folder those that the findings name, with its name."""
    wanted = {seen.module for seen in findings}
    files = [path for path in given if not path.is_dir()]
    for folder in filter(Path.is_dir, given):
        files += [file for name, file in find_module_files(folder).items() if name in wanted]
    return {file: identify(file)[0] for file in files}


def _settle(ledger: _Ledger, done: Approved, seen: Sequence[Seen], files: dict[Path, str]) -> None:
    by_content = [x for x in seen if x.finding.approval and not x.module]
    ledger.add(done, [*map(_module, files), *map(_content, by_content)])
    done.left = [x for x in seen if not x.id or x.module not in (None, *files.values())]


def _checks(documents: object, source: str) -> list[CheckReport]:
    try:
        return TypeAdapter(list[CheckReport]).validate_python(documents)
    except ValidationError:
        cure = "Give the output of `rimm scan --json`, or an alert of the kind `changed`."
        raise RimmError(f"{source} holds no Check's findings", cure) from None


def _in_report(path: Path) -> Iterator[Seen]:
    try:
        documents = json.loads(text_of(path.read_bytes()))["checks"]
    except (ValueError, LookupError, TypeError, RecursionError):
        documents = None
    return findings_in(_checks(documents, str(path)))


def _in_alert(number: int, config: StrPath | None) -> Iterator[Seen]:
    if not config:
        raise RimmError("an alert is a daemon's", "Name its config with --config FILE.")
    alerts = ask_rimmd("alerts list", config=config, all=True, limit=_ALL_ALERTS).document["alerts"]
    if not (details := [alert["detail"] for alert in alerts if alert["id"] == number]):
        cure = "`rimm alerts` lists them."
        raise RimmError(f"there is no alert {number}", cure, ErrorKind.NOT_FOUND)
    return findings_in(_checks(details, f"the alert {number}"))


def _chosen(ids: Sequence[str], seen: Iterable[Seen]) -> list[Seen]:
    by_id = {one.id: one for one in seen}
    if unknown := [word for word in ids if word.lower() not in by_id]:
        cure = "Name where it was shown, with --report FILE or --alert N, or scan again."
        raise RimmError(f"no finding is known as {unknown[0]}", cure, ErrorKind.NOT_FOUND)
    return [by_id[word.lower()] for word in ids]


def approve(
    findings: str | Iterable[str] = (),
    *,
    reason: str,
    files: Paths = None,
    reports: Paths = None,
    alert: int | None = None,
    config: StrPath | None = None,
    site: StrPath | None = None,
    by: str | None = None,
    expires: str | None = None,
) -> Approved:
    """Approve findings by their ids, and modules by their `files`.

    The findings are those of `reports` or an `alert`, or else of recent scans. With neither an id
    nor a module's file, all of a report's or an alert's are approved. With `config`, the site file
    is that daemon's, which reloads it.
    """
    ids, given, sources = words_of(findings), paths_of(files), paths_of(reports)
    if site and config:
        raise RimmError("a daemon's config names its own site file", "Give --site or --config.")
    shown = [seen for report in sources for seen in _in_report(report)]
    shown += () if alert is None else _in_alert(alert, config)
    has_source, names_a_file = bool(sources) or alert is not None, not all(map(Path.is_dir, given))
    if ids:
        shown = _chosen(ids, shown if has_source else recalled())
    elif names_a_file:
        shown = []
    elif not has_source:
        cure = "Give a finding's id, a module's --file, a --report, an --alert or a trusted --node."
        raise RimmError("there is nothing to approve", cure)
    modules = _files_for(shown, given)
    ledger = _Ledger(site_path(site), config, reason, by, expires)
    _settle(ledger, done := ledger.open(), shown, modules)
    return done


def _seen_during(
    during: Callable[[], object], bundle: Path, node: StrPath, site: Path, listener: Listener
) -> ScanReport:
    """The programs and probes that the node has at any time while `during` runs."""
    with running(
        "scan", bundle, node=node, site=site, relayed=True, vigil=True, progress=listener.progress
    ) as run:
        run.parse(run.output.readline())
        try:
            during()
        finally:
            with suppress(BrokenPipeError):
                run.input.write(b"over\n")
                run.input.flush()
            answer = run.output.readline()
        report = ScanReport.model_validate(run.parse(answer))
        run.input.write(b"delivered\n")
    return report


def approve_node(
    packs: Packs,
    kernel: KernelLike | None = None,
    *,
    reason: str,
    node: StrPath | None = None,
    snapshot: StrPath | None = None,
    during: Callable[[], object] | None = None,
    files: Paths = None,
    site: StrPath | None = None,
    by: str | None = None,
    expires: str | None = None,
    plugins: Paths = None,
    settings: Settings = None,
    listener: Listener = SILENT,
) -> Approved:
    """Scan a node that you trust, and approve all that it has. `files` hold its modules.

    The BPF programs and probes that it has while `during` runs are approved too.
    """
    if during and node is None:
        raise RimmError("a snapshot does not run, so it cannot be watched", "Give a node.")
    path = site_path(site) or Path(FILE_NAME)
    ledger = _Ledger(path, None, reason, by, expires)
    done, given = ledger.open(), paths_of(files)

    def scanned() -> ScanReport:
        return scan(
            packs,
            kernel,
            node=node,
            snapshot=snapshot,
            plugins=plugins,
            settings=settings,
            site=path,
            listener=listener,
        )

    reports = [scanned()]
    if modules := _files_for(findings_in(reports[0].checks), given):
        # Only then is a module held to its file, and can its hooks be named.
        ledger.add(done, list(map(_module, modules)))
        reports.append(scanned())
    checks = list(reports[-1].checks)
    if during and node is not None:
        bundle = bundle_for(packs, kernel, plugin_folders(plugins), settings, listener, path)
        reports.append(_seen_during(during, bundle, node, path, listener))
        checks += reports[-1].checks
    seen = {x.id or x.model_dump_json(): x for x in findings_in(checks)}
    _settle(ledger, done, list(seen.values()), {})
    done.unmeasured = [f"{x.pack}.{x.name}: {x.reason}" for x in checks if x.status == "error"]
    done.unmeasured += [f"alert: {x.message}" for report in reports for x in report.alerts]
    return done

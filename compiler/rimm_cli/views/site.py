"""What the site file waived, and what `rimm approve` added to it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from rimm_cli.output import counted, one_line, out
from rimmkit.scan_report import CheckReport
from rimmkit.site_report import SiteEntry, SiteReport, Terms

if TYPE_CHECKING:
    from rimmkit.approving import Approved

_SHOWN = 12
_VERBS = {"off": "off", "override": "override", "parameter": "parameter", "approve": "approval"}


def _line(word: str, style: str, text: str) -> None:
    out.print(Text.assemble((f"  {word:10}", style), one_line(text)), soft_wrap=True)


def _terms(terms: Terms) -> str:
    return f"({terms.why})"


def _entry(entry: SiteEntry) -> str:
    return " ".join(filter(None, (entry.subject, entry.detail, _terms(entry))))


def show_site(site: SiteReport | None, checks: Sequence[CheckReport] = ()) -> None:
    """An approval is shown where it was used, and any other entry always."""
    if not site:
        return
    out.print()
    out.print(Text.assemble(("Site file: ", "bold"), one_line(site.file)), soft_wrap=True)
    for entry in site.entries:
        if entry.expired:
            _line("expired", "bold yellow", f"{_VERBS[entry.kind]} {_entry(entry)}")
        elif entry.kind != "approve":
            _line(entry.kind, "cyan", _entry(entry))
    for check in checks:
        for finding in check.approved[:_SHOWN]:
            if (approval := finding.approval) and approval.terms:
                what = finding.message if approval.module else finding.label or approval.content
                _line("approved", "cyan", f"{check.name}: {what} {_terms(approval.terms)}")
        if (more := len(check.approved) - _SHOWN) > 0:
            _line("approved", "cyan", f"{check.name}: and {more} more; see --json")
    for warning in site.warnings:
        _line("warning", "bold yellow", warning)


def show_approved(done: "Approved") -> None:
    for one in done.approvals:
        what = " ".join(filter(None, (one.check and f"{one.check}:", one.what, one.content)))
        _line("approved" if one.new else "already", "green" if one.new else "dim", what)
    for seen in done.left:
        finding = seen.finding
        cure = "give its file with --file" if seen.id else "this cannot be approved"
        what = " ".join(filter(None, (f"{seen.check}:", finding.label, finding.message)))
        _line("left", "bold red", f"{what} ({cure})")
    for text in (*done.unmeasured, *(done.daemon_warnings or ())):
        _line("warning", "bold yellow", text)
    added = counted(sum(one.new for one in done.approvals), "approval")
    reloaded = "" if done.daemon_warnings is None else ", and the daemon has reloaded it"
    out.print(one_line(f"Added {added} to {done.file}{reloaded}."), soft_wrap=True)

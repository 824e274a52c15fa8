"""A scan's report as a table, with the findings under it."""

from collections import Counter
from itertools import groupby

from rich.table import Table
from rich.text import Text

from rimm_cli.output import counted, out
from rimm_cli.views.finding import show_finding
from rimm_cli.views.site import show_site
from rimm_dsl.text import plain
from rimm_lab.reports import MeasuredNode
from rimmkit.basics import Kernel
from rimmkit.cases.findings import Explainer
from rimmkit.scan_report import CheckReport, Finding, ScanReport, TriggerReport

_STYLES = {
    "unchanged": "green",
    "clear": "green",
    "changed": "bold red",
    "detected": "bold red",
    "baselined": "cyan",
    "skipped": "dim",
    "error": "bold yellow",
}
_WRAPPED = ("Measured", "Detail", "Ran")
_UNVERIFIED = 2
# With fewer columns than this beside the longest name, five would be too thin to read.
_BESIDE_A_NAME = 64
_FINDINGS_SHOWN = 12


def show_scan(report: ScanReport, kernel: Kernel | None = None) -> None:
    explainer = Explainer(kernel)
    _show_node(report.node)
    for notice in report.notices:
        out.print(Text.assemble(("note: ", "bold cyan"), plain(notice.message)))
    out.print()
    out.print(_checks_table(report.checks))
    if report.triggers:
        out.print()
        out.print(_triggers_table(report.triggers))
    for check in report.checks:
        _show_findings(check, check.findings, check.severity, "bold red", explainer)
        _show_findings(check, check.transient, "transient", "cyan", explainer)
    show_site(report.site, report.checks)
    out.print()
    for alert in report.alerts:
        out.print(Text.assemble(("alert: ", "bold red"), plain(alert.message)))
    if failure := report.failure:
        words = plain(f"{failure.cause} - {failure.cure}")
        out.print(Text.assemble(("error: ", "bold red"), words))
    out.print(_summary(report))
    if report.exit_status == _UNVERIFIED:
        out.print(report.outcome.reason, style="bold yellow", soft_wrap=True)


def _show_node(node: MeasuredNode) -> None:
    out.print(Text.assemble((plain(node.kernel), "bold"), f" at {node.kernel_base}"))
    out.print(f"Measured {node.how}; CPUs: {node.cpus}", style="dim")
    way = plain(node.transport.replace("_", "-").capitalize())
    for caveat in node.caveats:
        out.print(Text.assemble((f"{way}: ", "bold yellow"), plain(f"{caveat}.")))


def _status(status: str) -> Text:
    return Text(status, style=_STYLES[status])


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading not in _WRAPPED)
    return table


def _checks_table(checks: list[CheckReport]) -> Table:
    several_packs = len({check.pack for check in checks}) > 1
    names = [f"{check.pack}/{check.name}" if several_packs else check.name for check in checks]
    if out.width - max(map(len, names), default=0) < _BESIDE_A_NAME:
        return _narrow_table(checks, several_packs)
    table = _table("Check", "Status", "Vouched by", "Measured", "Detail")
    for name, check in zip(names, checks, strict=True):
        source = (check.vouched_by or "").replace("_", " ")
        table.add_row(plain(name), _status(check.status), source, _counts(check), _detail(check))
    return table


def _narrow_table(checks: list[CheckReport], several_packs: bool) -> Table:
    """A pack is a heading, and the last three columns are one."""
    table = _table("Check", "Status", "Detail")
    for pack, own in groupby(checks, lambda check: check.pack):
        if several_packs:
            table.add_row(Text(plain(pack), "bold"))
        for check in own:
            source = check.vouched_by and f"by {check.vouched_by.replace('_', ' ')}"
            detail = "; ".join(filter(None, (_detail(check), _counts(check), source)))
            table.add_row(plain("  " * several_packs + check.name), _status(check.status), detail)
    return table


def _detail(check: CheckReport) -> str:
    detail = check.reason
    if [finding.message for finding in check.findings] == [detail]:
        detail = "1 finding"  # it is spelt out below
    if check.withheld:
        detail += f" (the firmware withheld {' and '.join(check.withheld)})"
    return plain(detail.strip())


def _counts(check: CheckReport) -> str:
    """How much was measured. A Check that passed says so even if that is nothing."""
    parts = []
    if check.elements or check.status in ("unchanged", "baselined"):
        parts.append(counted(check.elements, "element"))
    if check.bytes:
        parts.append(_size(check.bytes))
    if check.cpus:
        parts.append(counted(check.cpus, "CPU"))
    return ", ".join(parts)


def _triggers_table(triggers: list[TriggerReport]) -> Table:
    table = _table("Trigger", "Status", "Ran")
    for trigger in triggers:
        table.add_row(plain(trigger.name), _status(trigger.status), plain(", ".join(trigger.ran)))
    return table


def _show_findings(
    check: CheckReport, findings: list[Finding], word: str, style: str, explainer: Explainer
) -> None:
    if not findings:
        return
    title = f": {check.title}" if check.title else ""
    out.print()
    out.print(Text.assemble((f"{word} ", style), (plain(check.name), "bold"), plain(title)))
    for finding in findings[:_FINDINGS_SHOWN]:
        show_finding(explainer.explain(finding))
    if len(findings) > _FINDINGS_SHOWN:
        out.print(f"  and {len(findings) - _FINDINGS_SHOWN} more: see --json", style="dim")


def _summary(report: ScanReport) -> Text:
    counts = Counter[str](check.status for check in report.checks)
    parts = [Text(f"{counts[s]} {s}", style=style) for s, style in _STYLES.items() if counts[s]]
    way = ", in-band" if report.node.transport == "in_band" else ""
    work = f"  ({report.bins.tasks} Tasks in {report.bins.bins} Bins{way})"
    return Text.assemble(Text(", ").join(parts) if parts else "no Check ran", (work, "dim"))


def _size(count: int) -> str:
    for unit, shift in (("PiB", 50), ("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> shift:
            return f"{count / (1 << shift):.1f} {unit}"
    return counted(count, "byte")

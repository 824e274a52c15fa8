"""A scan's JSON document as a table, with the findings under it."""

from collections import Counter
from typing import Any

from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from rimm_cli.output import out, plain

Document = dict[str, Any]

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
_FINDINGS_SHOWN = 12
_SYMBOLS_SHOWN = 64


def show_scan(document: Document) -> None:
    _show_node(document["node"])
    for notice in document["notices"]:
        out.print(Text.assemble(("note: ", "bold cyan"), plain(notice["message"])))
    out.print()
    out.print(_checks_table(document["checks"]))
    if document["triggers"]:
        out.print()
        out.print(_triggers_table(document["triggers"]))
    for check in document["checks"]:
        _show_details(check)
    out.print()
    for alert in document["alerts"]:
        out.print(Text.assemble(("alert: ", "bold red"), plain(alert["message"])))
    if failure := document["failure"]:
        out.print(Text.assemble(("error: ", "bold red"), plain(" - ".join(failure.values()))))
    out.print(_summary(document))
    if document["outcome"]["exit_status"] == _UNVERIFIED:
        out.print(document["outcome"]["reason"], style="bold yellow", soft_wrap=True)


def _show_node(node: Document) -> None:
    if node["platform"] == "hosted":
        how = "by the hosted Inspector, from a snapshot"
    else:
        how = "from SMM" + (", on an emulated machine" if node["emulated"] else "")
    out.print(Text.assemble((plain(node["kernel"]), "bold"), f" at {node['kernel_base']}"))
    out.print(f"Measured {how}; CPUs: {node['cpus']}", style="dim")
    for caveat in node["caveats"]:
        out.print(Text.assemble(("In-band: ", "bold yellow"), plain(f"{caveat}.")))


def _status(status: str) -> Text:
    return Text(status, style=_STYLES[status])


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading not in _WRAPPED)
    return table


def _checks_table(checks: list[Document]) -> Table:
    several_packs = len({check["pack"] for check in checks}) > 1
    table = _table("Check", "Status", "Vouched by", "Measured", "Detail")
    for check in checks:
        name = f"{check['pack']}/{check['name']}" if several_packs else check["name"]
        voucher = (check["vouched_by"] or "").replace("_", " ")
        detail = check["reason"]
        if [finding["message"] for finding in check["findings"]] == [detail]:
            detail = "1 finding"  # it is spelt out below
        if check["withheld"]:
            detail += f" (the firmware withheld {' and '.join(check['withheld'])})"
        status = _status(check["status"])
        table.add_row(plain(name), status, voucher, _counts(check), plain(detail.strip()))
    return table


def _counts(check: Document) -> str:
    """How much was measured. A Check that passed says so even if that is nothing."""
    parts = []
    if check["elements"] or check["status"] in ("unchanged", "baselined"):
        parts.append(_counted(check["elements"], "element"))
    if check["bytes"]:
        parts.append(_size(check["bytes"]))
    if check["cpus"]:
        parts.append(_counted(check["cpus"], "CPU"))
    return ", ".join(parts)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _triggers_table(triggers: list[Document]) -> Table:
    table = _table("Trigger", "Status", "Ran")
    for trigger in triggers:
        ran = plain(", ".join(trigger["ran"]))
        table.add_row(plain(trigger["name"]), _status(trigger["status"]), ran)
    return table


def _show_details(check: Document) -> None:
    for key, word, style in (
        ("findings", check["severity"], "bold red"),
        ("transient", "transient", "cyan"),
    ):
        findings = check[key]
        if not findings:
            continue
        title = f": {check['title']}" if check["title"] else ""
        out.print()
        out.print(Text.assemble((f"{word} ", style), (plain(check["name"]), "bold"), plain(title)))
        for finding in findings[:_FINDINGS_SHOWN]:
            _show_finding(finding)
        if len(findings) > _FINDINGS_SHOWN:
            out.print(f"  and {len(findings) - _FINDINGS_SHOWN} more: see --json", style="dim")


def _show_finding(finding: Document) -> None:
    cpu = None if finding["cpu"] is None else f"CPU {finding['cpu']}"
    place = " ".join(filter(None, (cpu, finding["address"], finding.get("label"))))
    lead = (plain(f"{place}: " if place else ""), "bold")
    out.print(Padding.indent(Text.assemble(lead, plain(finding["message"])), 2))
    symbols = finding["symbols"][:_SYMBOLS_SHOWN]
    if hidden := len(finding["symbols"]) - len(symbols):
        symbols.append(f"and {hidden} more")
    rows = Table.grid(padding=(0, 2))
    rows.add_column(style="dim", min_width=8)
    rows.add_column(overflow="fold")
    for name in ("symbols", "site", "owner", "found", "expected"):
        if value := ", ".join(symbols) if name == "symbols" else finding.get(name):
            rows.add_row(name, plain(value))
    if rows.row_count:
        out.print(Padding.indent(rows, 4))


def _summary(document: Document) -> Text:
    counts = Counter(check["status"] for check in document["checks"])
    parts = [Text(f"{counts[s]} {s}", style=style) for s, style in _STYLES.items() if counts[s]]
    bins = document["bins"]
    way = ", in-band" if document["node"]["transport"] == "in_band" else ""
    work = f"  ({bins['tasks']} Tasks in {bins['bins']} Bins{way})"
    return Text.assemble(Text(", ").join(parts) if parts else "no Check ran", (work, "dim"))


def _size(count: int) -> str:
    for unit, shift in (("PiB", 50), ("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> shift:
            return f"{count / (1 << shift):.1f} {unit}"
    return _counted(count, "byte")

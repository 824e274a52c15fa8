"""One finding: what is known of it, and its bytes side by side."""

from collections.abc import Mapping

from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from rimm_cli.output import out
from rimm_dsl.text import plain
from rimmkit.cases.findings import ExplainedFinding
from rimmkit.cases.listing import Item, Listing


def show_finding(explained: ExplainedFinding) -> None:
    lead = (plain(f"{explained.heading}: " if explained.heading else ""), "bold")
    out.print(Padding.indent(Text.assemble(lead, plain(explained.finding.message)), 2))
    show_facts(explained.facts, 4)
    for listing in explained.listings:
        out.print(Padding.indent(_table(listing), 4))
    if (approval := explained.finding.approval) and approval.command:
        # It is not folded, so that it can be copied.
        command = Text.assemble(("    if intended: ", "dim"), plain(approval.command))
        out.print(command, soft_wrap=True)


def show_facts(facts: Mapping[str, str | list[str]], indent: int) -> None:
    """A list has a line for each item. What is empty is left out."""
    rows = Table.grid(padding=(0, 2))
    rows.add_column(style="dim", min_width=8)
    rows.add_column(overflow="fold")
    for name, given in facts.items():
        for value in filter(None, [given] if isinstance(given, str) else given):
            rows.add_row(name, plain(value))
    if rows.row_count:
        out.print(Padding.indent(rows, indent))


def _table(listing: Listing) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in ("", *["expected"] * listing.compares, listing.heading):
        table.add_column(heading, overflow="fold")
    for line in listing.lines:
        place = Text(f"{'>' if line.changed else ' '} {plain(line.place)}", "bold" * line.changed)
        sides = [
            _side(line.expected, line.changed, "green"),
            _side(line.found, line.changed, "red"),
        ]
        table.add_row(place, *sides[not listing.compares :])
    return table


def _side(item: Item | None, changed: bool, style: str) -> Text:
    if not item or not changed:
        return Text(plain(item.text) if item else "")
    return Text.assemble((plain(item.text), style), (f"\n{item.bytes}", "dim"))

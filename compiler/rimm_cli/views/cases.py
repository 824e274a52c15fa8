"""What `rimm explain` prints."""

from collections import Counter

from rich.padding import Padding
from rich.text import Text

from rimm_cli.output import counted, one_line, out
from rimm_cli.views.finding import show_facts, show_finding
from rimm_cli.views.site import show_site
from rimm_dsl.text import plain
from rimmkit.cases.model import Case
from rimmkit.explaining import Explained


def show_cases(result: Explained) -> None:
    if scan := result.scan:
        node = scan.node
        out.print(Text.assemble((plain(node.kernel), "bold"), plain(f" at {node.kernel_base}")))
        facts = {"scanned": node.name, "time": scan.time, "measured": node.how}
        failure = scan.failure.cause if scan.failure else ""
        show_facts(facts | {"caveat": node.caveats, "failure": failure}, 2)
    for number, case in enumerate(result.cases):
        if scan or number:
            out.print()
        _show_case(case)
    if not result.cases:
        statuses = Counter(check.status for check in (scan.checks if scan else ()))
        counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
        out.print(plain(f"There is no finding to explain{counts and ': '}{counts}."))
    show_site(scan.site if scan else None)
    closing = (
        [scan.outcome.reason] if scan and scan.outcome and scan.outcome.exit_status == 2 else []
    )
    for note in (*closing, *result.notes):
        out.print(plain(note), style="yellow", soft_wrap=True)


def _show_case(case: Case) -> None:
    about, style = case.subject, {"error": "bold yellow", "approved": "cyan"}.get(case.mark)
    word = (plain(f"{case.mark} "), style or "bold red")
    out.print(Text.assemble(word, (plain(case.name), "bold"), plain(f": {case.title}")))
    if about.description:
        out.print(Padding.indent(Text(one_line(about.description)), 2))
    alert = case.alert and f"{case.alert.id} on {case.node}, last seen {case.time}"
    facts: dict[str, str | list[str]] = {
        "alert": f"{alert}, resolved" if case.alert and case.alert.resolved_at_ms else alert or "",
        "reason": case.reason,
        "withheld": " and ".join(about.withheld),
        "caveat": list(about.caveats),
        "ATT&CK": ", ".join(about.attack),
        "harmless cause": list(map(one_line, about.false_positives)),
        "reference": list(about.references),
    }
    show_facts(facts, 2)
    for finding in case.findings:
        out.print()
        show_finding(finding)
    if case.unlisted:
        out.print(
            f"  The alert does not keep {counted(case.unlisted, 'more finding')}.", style="dim"
        )

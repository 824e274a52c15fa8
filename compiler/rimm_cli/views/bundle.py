"""The summary of a Bundle."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from rimm_cli.output import counted, print_table, say
from rimm_dsl.text import plain

if TYPE_CHECKING:
    from rimmkit.bundle_summary import BundleSummary, CheckSummary

_BYTES = ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B"))
_MICROSECONDS = ((3.6e9, "h"), (6e7, "min"), (1e6, "s"), (1e3, "ms"), (1, "µs"))


def _scaled(amount: float, units: tuple[tuple[float, str], ...]) -> str:
    scale, unit = next((unit for unit in units if amount >= unit[0]), units[-1])
    return f"{amount / scale:.1f}".removesuffix(".0") + f" {unit}"


def _schedule(every_ms: int | None) -> str:
    return _scaled(every_ms * 1000, _MICROSECONDS) if every_ms else "on demand"


def _row(check: CheckSummary, name: str) -> list[str]:
    if check.skipped or check.error:
        return [name, "skipped" if check.skipped else "error"]
    more = "" if check.exact else "+"
    return [
        name,
        check.primitive,
        check.judge.kind if check.judge else "",
        "imported" if check.imported else _schedule(check.every_ms),
        f"{check.tasks:,}{more}",
        _scaled(check.bytes, _BYTES) + more if check.bytes else "",
        _scaled(check.smm_us, _MICROSECONDS) + more,
    ]


def show_bundle(summary: BundleSummary) -> None:
    packs, sweep = summary.packs, summary.sweep
    say(f"{', '.join(f'{x.name} {x.version}' for x in packs)} for {summary.target.name}", "")
    table = Table(box=None, pad_edge=False)
    for heading in ("Check", "Primitive", "Judge", "Every"):
        table.add_column(heading, overflow="fold")
    for heading in ("Tasks", "Bytes", "SMM time"):
        table.add_column(heading, justify="right", no_wrap=True)
    notes = []
    for check in summary.checks:
        name = check.label if len(packs) > 1 else check.name
        table.add_row(*(Text(plain(cell)) for cell in _row(check, name)))
        notes += [f"{name} is skipped: {check.skipped}"] if check.skipped else []
        notes += [f"{name} does not fit: {check.error}"] if check.error else []
        notes += [f"{name}: {line}" for line in (check.judge.summary if check.judge else ())]
    notes += [f"trigger {x.name} ({_schedule(x.every_ms)}): {x.text}" for x in summary.triggers]
    print_table(table)
    say("", *notes, *([""] if notes else []))
    say(
        f"One sweep on {counted(sweep.cpus, 'CPU')}: {counted(sweep.tasks, 'Task')}, "
        f"{_scaled(sweep.bytes, _BYTES)}, {_scaled(sweep.smm_us, _MICROSECONDS)} in SMM."
    )
    wall = _scaled(sweep.seconds * 1e6, _MICROSECONDS)
    bins = f"{counted(sweep.bins, 'Bin')} of {sweep.budget_us:g} µs"
    say(f"That is {bins}, which take {wall} at {sweep.bins_per_second:g} a second.")
    say(f"On their schedules, the Checks take {sweep.smm_share:.4%} of the machine's time.")
    say("Times are estimates from the primitives' cost models, without SMI entry and exit.")
    if not sweep.exact:
        say("+ marks a lower bound: the rest depends on what the scan finds.")

"""The benchmark's figures as tables."""

from rich.table import Table

from rimm_cli.output import out
from rimm_dsl.text import plain
from rimm_lab.bench.figures import PHASES, BenchFigures


def _table(first: str, *others: str) -> Table:
    table = Table(first, box=None, pad_edge=False, padding=(0, 0, 0, 1))
    for heading in others:
        table.add_column(heading, justify="right")
    return table


def _show_speeds(figures: BenchFigures) -> None:
    one_stream = figures.bytes_per_second.one_stream
    table = _table("Whole Bin path", "MB/s", *(["Times one stream"] if one_stream else []))
    for name, rate in figures.bytes_per_second.by_name().items():
        ratio = [f"{rate / one_stream:.2f}"] if one_stream else []
        table.add_row(name, f"{rate / 1e6:,.0f}", *ratio)
    out.print(table, "")


def _show_phases(figures: BenchFigures, signed: bool) -> None:
    phases = [name for name in PHASES if signed or name not in ("verify", "sign")]
    table = _table("Signed, µs" if signed else "Unsigned, µs", *phases, "p50", "p99")
    for cost in figures.costs.bins:
        if cost.signed == signed and (total := cost.total_us):
            times = [*map(cost.phases_us.get, phases), total.p50, total.p99]
            table.add_row(cost.size, *(f"{time:.1f}" for time in times))
    out.print(table, "")


def _remarks(figures: BenchFigures) -> list[str]:
    costs, load, sweep, outside = figures.costs, figures.workload, figures.sweep, figures.outside
    remarks = [
        f"The largest Task within {limit} µs is {size // 1024:,} KiB."
        for limit, size in costs.largest_task_bytes.items()
    ]
    if costs.small_us:
        remarks.append(
            "An empty Bin takes {empty_bin:.2f} µs, and hashing 4 KiB {hash_4_kib:.2f}. Rejecting "
            "a forged Bin of 8 KiB takes {reject_forged_bin:.2f} µs, and opening a good one "
            "{open_good_bin:.2f}.".format_map(costs.small_us)
        )
    remarks.append(
        f"{load.checks} Checks in {load.bins:,} Bins: {load.full_share:.1%} full while "
        f"work waited, {load.over_budget_share:.2%} over the budget."
    )
    if load.paused_share:
        remarks.append(
            f"That leaves out the {load.paused_share:.1%} in which this machine paused the "
            f"Inspector. With them, {load.over_budget_share_with_pauses:.2%} are over."
        )
    return [
        *remarks,
        f"By the clock, and with no Bin left out, {load.over_budget_share_by_clock:.2%} are over.",
        f"One sweep of all {load.checks} Checks takes {load.sweep_us / 1000:,.1f} ms of SMM time "
        f"in {load.sweep_bins:,} Bins, and the first takes {load.first_sweep_us / 1000:,.1f} ms. "
        "At 0.1% of CPU time, each Check looks again within "
        f"{load.detection_seconds_at_a_thousandth:,.1f} s, which is the time to detection.",
        f"One sweep of the text ({sweep.bytes / 2**20:.1f} MiB) takes "
        f"{sweep.seconds_at_a_thousandth:,.1f} s at 0.1% of CPU time, and "
        f"{sweep.seconds_at_a_hundredth:,.2f} s at 1%.",
        "SMI entry, rendezvous and exit are not measured. They are taken as "
        f"{outside.entry_us:g} µs (--entry-us) and {outside.exit_us:g} µs (--exit-us).",
    ]


def show_bench(figures: BenchFigures) -> None:
    features = ", ".join(figures.features) or "no CPU extension"
    out.print(plain(figures.node.kernel), style="bold")
    out.print(f"{figures.caveat}; {features}; Bins of {figures.budget_us:g} µs\n")
    _show_speeds(figures)
    _show_phases(figures, signed=False)
    _show_phases(figures, signed=True)
    out.print("\n".join(_remarks(figures)))

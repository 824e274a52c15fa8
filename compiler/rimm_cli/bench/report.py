"""The benchmark's figures as tables."""

from typing import Any

from rich.table import Table

from rimm_cli.output import out, plain

Figures = dict[str, Any]

PHASES = ("entry", "open", "verify", "translate", "hash", "other", "sign", "seal", "exit")
_WAYS = {
    "memory": "memory, one CPU",
    "memory_all_cpus": "memory, {cpus_used} CPUs",
    "code": "code, steady",
    "code_first_sweep": "code, first sweep",
    "multi_block": "OpenSSL, multi-block",
    "one_stream": "OpenSSL, one stream",
    "prototype": "After the 2020 prototype",
}


def speeds(figures: Figures) -> dict[str, float]:
    """Bytes a second, by the name of each way that was measured."""
    rates = figures["bytes_per_second"]
    return {name.format_map(rates): rates[way] for way, name in _WAYS.items() if rates[way]}


def size_name(cost: Figures) -> str:
    if cost["full"]:
        return "full"
    return f"{cost['bytes']:#x}" if cost["bytes"] else "empty"


def caveat(figures: Figures) -> str:
    """What kind of time this is."""
    if figures["node"]["platform"] == "hosted":
        return "Hosted Inspector, not SMM"
    return "Emulated SMM, not hardware times" if figures["node"]["emulated"] else "SMM"


def _table(first: str, *others: str) -> Table:
    table = Table(first, box=None, pad_edge=False, padding=(0, 0, 0, 1))
    for heading in others:
        table.add_column(heading, justify="right")
    return table


def _show_speeds(figures: Figures) -> None:
    one_stream = figures["bytes_per_second"]["one_stream"]
    table = _table("Whole Bin path", "MB/s", *(["Times one stream"] if one_stream else []))
    for name, rate in speeds(figures).items():
        ratio = [f"{rate / one_stream:.2f}"] if one_stream else []
        table.add_row(name, f"{rate / 1e6:,.0f}", *ratio)
    out.print(table, "")


def _show_phases(figures: Figures, signed: bool) -> None:
    phases = [name for name in PHASES if signed or name not in ("verify", "sign")]
    table = _table("Signed, µs" if signed else "Unsigned, µs", *phases, "p50", "p99")
    for cost in figures["costs"]["bins"]:
        if cost["signed"] == signed:
            times = [
                *map(cost["phases_us"].get, phases),
                *map(cost["total_us"].get, ("p50", "p99")),
            ]
            table.add_row(size_name(cost), *(f"{time:.1f}" for time in times))
    out.print(table, "")


def _pauses(load: Figures) -> list[str]:
    return [
        "That leaves out the {paused_share:.1%} in which this machine paused the Inspector. "
        "With them, {over_budget_share_with_pauses:.2%} are over.".format_map(load)
    ]


def _remarks(figures: Figures) -> list[str]:
    costs, load, sweep = figures["costs"], figures["workload"], figures["sweep"]
    remarks = [
        f"The largest Task within {limit} µs is {size // 1024:,} KiB."
        for limit, size in costs["largest_task_bytes"].items()
    ]
    if small := costs["small_us"]:
        remarks.append(
            "An empty Bin takes {empty_bin:.2f} µs, and hashing 4 KiB {hash_4_kib:.2f}. Rejecting "
            "a forged Bin of 8 KiB takes {reject_forged_bin:.2f} µs, and opening a good one "
            "{open_good_bin:.2f}.".format_map(small)
        )
    return [
        *remarks,
        f"{load['checks']} Checks in {load['bins']:,} Bins: {load['full_share']:.1%} full while "
        f"work waited, {load['over_budget_share']:.2%} over the budget.",
        *(_pauses(load) if load["paused_share"] else ()),
        f"One sweep of the text ({sweep['bytes'] / 2**20:.1f} MiB) takes "
        f"{sweep['seconds_at_0.1_percent']:,.1f} s at 0.1% of CPU time, and "
        f"{sweep['seconds_at_1_percent']:,.2f} s at 1%.",
        "SMI entry, rendezvous and exit are not measured. They are taken as {entry_us:g} µs "
        "(--entry-us) and {exit_us:g} µs (--exit-us).".format_map(figures["outside"]),
    ]


def show(figures: Figures) -> None:
    features = ", ".join(figures["features"]) or "no CPU extension"
    out.print(plain(figures["node"]["kernel"]), style="bold")
    out.print(f"{caveat(figures)}; {features}; Bins of {figures['budget_us']:g} µs\n")
    _show_speeds(figures)
    _show_phases(figures, signed=False)
    _show_phases(figures, signed=True)
    out.print("\n".join(_remarks(figures)))

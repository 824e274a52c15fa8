"""The figures that the benchmark gives."""

from pydantic import Field

from rimm_lab.reports import MeasuredNode, Report

PHASES = ("entry", "open", "verify", "translate", "hash", "other", "sign", "seal", "exit")


class Speeds(Report):
    """Bytes a second, for each way of verifying them. None where a way was not measured."""

    memory: float
    memory_all_cpus: float | None
    cpus_used: int
    memory_first_sweep: float | None
    code: float | None
    code_first_sweep: float | None
    multi_block: float | None
    one_stream: float | None
    prototype: float | None

    def by_name(self) -> dict[str, float]:
        rates = {
            "memory, one CPU": self.memory,
            f"memory, {self.cpus_used} CPUs": self.memory_all_cpus,
            "memory, first sweep": self.memory_first_sweep,
            "code, steady": self.code,
            "code, first sweep": self.code_first_sweep,
            "OpenSSL, multi-block": self.multi_block,
            "OpenSSL, one stream": self.one_stream,
            "After the 2020 prototype": self.prototype,
        }
        return {name: rate for name, rate in rates.items() if rate}


class Percentiles(Report):
    p50: float
    p99: float


class BinCost(Report):
    bytes: int
    full: bool
    signed: bool
    phases_us: dict[str, float | None]
    """The median of each of `PHASES`."""
    total_us: Percentiles | None

    @property
    def size(self) -> str:
        if self.full:
            return "full"
        return f"{self.bytes:#x}" if self.bytes else "empty"


class Costs(Report):
    bins: list[BinCost]
    largest_task_bytes: dict[str, int]
    """By the microseconds that a Bin may take."""
    small_us: dict[str, float | None]


class Workload(Report):
    checks: int
    bins: int
    full_share: float
    over_budget_share: float
    paused_share: float
    over_budget_share_with_pauses: float
    over_budget_share_by_clock: float
    first_sweep_us: float
    sweep_us: float
    """The time in SMM that measures every Check once, in the steady state."""
    sweep_bins: int
    detection_seconds_at_a_thousandth: float = Field(alias="detection_seconds_at_0.1_percent")


class Sweep(Report):
    bytes: int
    seconds_at_a_thousandth: float = Field(alias="seconds_at_0.1_percent")
    seconds_at_a_hundredth: float = Field(alias="seconds_at_1_percent")


class Outside(Report):
    """The times that the Inspector cannot see, as they were given."""

    entry_us: float
    exit_us: float


class BenchFigures(Report):
    verified_bytes_per_second: float
    bins_over_budget_share: float
    node: MeasuredNode
    features: list[str]
    budget_us: float
    outside: Outside
    bytes_per_second: Speeds
    workload: Workload
    costs: Costs
    sweep: Sweep

    @property
    def caveat(self) -> str:
        """What kind of time this is."""
        if self.node.platform == "hosted":
            return "Hosted Inspector, not SMM"
        return "Emulated SMM, not hardware times" if self.node.emulated else "SMM"

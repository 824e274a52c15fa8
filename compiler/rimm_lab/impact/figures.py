"""From what the guest and the Inspector reported to the figures of each load."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_lab.reports import Report

THROUGHPUTS = ("compute", "disk", "network")
WORKLOADS = (*THROUGHPUTS, "latency")
MAX_SHARE = 0.8
TOLERANCE = 0.2  # of the requested share

Counts = dict[str, int]
Sample = dict[str, Counts]
"""One run of each workload by name, and under `load` the Inspector's totals for that time."""


@dataclass(frozen=True)
class Load:
    duration_us: int
    rate: float

    @property
    def share(self) -> float:
        return self.duration_us * self.rate / 1e6

    def __str__(self) -> str:
        return f"{self.duration_us / 1000:g} ms, {self.rate:g}/s"


class Delays(Report):
    longest_stall_us: float
    timer_late_p50_us: float
    timer_late_p99_us: float


class LoadFigures(Delays):
    duration_us: int
    rate: float
    requested_share: float
    smm_share: float
    load_met: bool
    lost_throughput: dict[str, float]
    """A share for each of `THROUGHPUTS`."""
    extra_billed: float

    @property
    def load(self) -> Load:
        return Load(self.duration_us, self.rate)


class ImpactFigures(Report):
    emulated: bool
    seconds: float
    rounds: int
    quiet: Delays
    sweep: list[LoadFigures]
    slicing: list[LoadFigures]

    @property
    def caveat(self) -> str:
        """What kind of time this is."""
        return "Emulated SMM, not hardware times"


def plan(
    durations_us: Sequence[int], rates: Sequence[float], slices: int
) -> tuple[list[Load], list[Load]]:
    """The sweep; and its longest, rarest SMI beside the same time in `slices` parts."""
    if not all(0.1 <= rate <= 1000 for rate in rates):
        cause = "a rate must be from 0.1 to 1000 SMIs a second"
        raise RimmError(cause, "Change --rate.", ErrorKind.LIMIT)
    sweep = [Load(time, rate) for time in sorted(set(durations_us)) for rate in sorted(set(rates))]
    if sweep[-1].share > MAX_SHARE:
        raise RimmError(
            f"{sweep[-1]} is over the limit of {MAX_SHARE:.0%} of the time in SMM",
            "Lower --duration-us or --rate.",
            ErrorKind.LIMIT,
        )
    whole = Load(max(durations_us), min(rates))
    return sweep, [whole, Load(max(whole.duration_us // slices, 1), whole.rate * slices)]


def _rate(counts: Counts) -> float:
    return counts["operations"] / counts["wall_ns"]


def _billed(sample: Sample) -> float:
    return sample["compute"]["billed_ns"] / sample["compute"]["operations"]


def delays(samples: Sequence[Sample]) -> Delays:
    return Delays(
        longest_stall_us=median(x["compute"]["longest_ns"] for x in samples) / 1000,
        timer_late_p50_us=median(x["latency"]["late_p50_ns"] for x in samples) / 1000,
        timer_late_p99_us=median(x["latency"]["late_p99_ns"] for x in samples) / 1000,
    )


def figures_of(load: Load, pairs: Sequence[tuple[Sample, Sample]]) -> LoadFigures:
    """Medians over the rounds. Each pair is a run with no SMI, and the loaded one after it."""
    totals = [loaded["load"] for _, loaded in pairs]
    share = median(total["held_ns"] / total["wall_ns"] for total in totals)
    return LoadFigures(
        duration_us=load.duration_us,
        rate=load.rate,
        requested_share=load.share,
        smm_share=share,
        load_met=abs(share - load.share) <= TOLERANCE * load.share,
        lost_throughput={
            name: median(1 - _rate(loaded[name]) / _rate(quiet[name]) for quiet, loaded in pairs)
            for name in THROUGHPUTS
        },
        extra_billed=median(_billed(loaded) / _billed(quiet) - 1 for quiet, loaded in pairs),
        **delays([loaded for _, loaded in pairs]).model_dump(),
    )

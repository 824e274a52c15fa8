"""What a Check will cost in SMM, by the primitives' own cost models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rimm_compiler import plan

DEFAULT_BUDGET_NS = 150_000


@dataclass(frozen=True)
class Estimate:
    """Not `exact` when a length or a number of records is known only during a scan."""

    tasks: int = 0
    bytes: int = 0
    ns: float = 0
    exact: bool = True


def estimate(
    check: plan.Check,
    primitives: Sequence[plan.Primitive],
    cpus: int = 1,
    budget_ns: float = DEFAULT_BUDGET_NS,
) -> Estimate:
    """One run of `check`, cut into Tasks that each fit a Bin."""
    tasks, total, ns, exact = 0, 0, 0.0, True
    for step in check.steps:
        cost = primitives[step.primitive].cost
        stated = step.span.length if step.span else 0
        length = stated if isinstance(stated, int) else 0
        walks = step.span is None and cost.per_kib_ns
        if not isinstance(stated, int) or step.each is not None or walks:
            exact = False
        granule = step.granule or plan.DEFAULT_GRANULE
        if step is check.steps[-1] and check.sample < 100:
            length = min(length, math.ceil(length / granule * check.sample / 100) * granule)
        per_byte, count = cost.per_kib_ns / 1024, 1
        if step.split and per_byte:
            granules = max(1, int((budget_ns - cost.fixed_ns) / (per_byte * granule)))
            count = max(1, math.ceil(length / (granules * granule)))
        tasks, total = tasks + count, total + length
        ns += count * cost.fixed_ns + length * per_byte
    times = cpus if check.per_cpu else 1
    return Estimate(tasks * times, total * times, ns * times, exact)

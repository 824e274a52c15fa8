"""What a Check will cost in SMM, by the primitives' own cost models."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

DEFAULT_BUDGET_NS = 150_000


@dataclass(frozen=True)
class Estimate:
    """Not `exact` when a length or a number of records is known only during a scan."""

    tasks: int = 0
    bytes: int = 0
    ns: float = 0
    exact: bool = True


def estimate(
    check: Mapping[str, Any],
    primitives: Sequence[Mapping[str, Any]],
    cpus: int = 1,
    budget_ns: float = DEFAULT_BUDGET_NS,
) -> Estimate:
    """One run of `check`, cut into Tasks that each fit a Bin."""
    steps = check.get("steps", [])
    tasks, total, ns, exact = 0, 0, 0.0, True
    for step in steps:
        cost = primitives[step["primitive"]]["cost"]
        length = step.get("span", {}).get("length", 0)
        walks = "span" not in step and cost.get("per_kib_ns")
        if not isinstance(length, int) or "each" in step or walks:
            exact, length = False, length if isinstance(length, int) else 0
        granule = step.get("granule", 4096)
        if step is steps[-1] and check.get("sample", 100) < 100:
            length = min(length, math.ceil(length / granule * check["sample"] / 100) * granule)
        per_byte, count = cost.get("per_kib_ns", 0) / 1024, 1
        if step.get("split") and per_byte:
            granules = max(1, int((budget_ns - cost["fixed_ns"]) / (per_byte * granule)))
            count = max(1, math.ceil(length / (granules * granule)))
        tasks, total = tasks + count, total + length
        ns += count * cost["fixed_ns"] + length * per_byte
    times = cpus if check.get("per_cpu") else 1
    return Estimate(tasks * times, total * times, ns * times, exact)

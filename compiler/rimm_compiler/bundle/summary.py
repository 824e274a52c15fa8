"""What a Bundle holds, and what running it will cost."""

import math
from typing import Any

from rimm_compiler import plan
from rimm_compiler.bundle.container import Bundle, invalid_plan
from rimm_compiler.bundle.cost import Estimate, estimate


def summarise(
    bundle: Bundle, cpus: int, budget_us: float, bins_per_second: float
) -> dict[str, Any]:
    """The plan as it is stored, with estimates for each Check and for one sweep over them all."""
    try:
        return _summarise(bundle, cpus, budget_us, bins_per_second)
    except IndexError:
        raise invalid_plan("it refers to a Check or a primitive that it lacks") from None


def _summarise(bundle: Bundle, cpus: int, budget_us: float, rate: float) -> dict[str, Any]:
    typed, stored = bundle.typed_plan, bundle.plan
    costs = [(x, estimate(x, typed.primitives, cpus, budget_us * 1000)) for x in typed.checks]
    checks = zip(stored["checks"], costs, strict=True)
    triggers = zip(stored.get("triggers", []), typed.triggers, strict=True)
    own = [(check, cost) for check, cost in costs if not check.imported]
    return {
        "target": stored["target"],
        "packs": [pack.to_json() for pack in typed.packs],
        "primitives": stored["primitives"],
        "checks": [entry | _facts(typed, *costed) for entry, costed in checks],
        "triggers": [entry | {"text": _text(typed, x.detect)} for entry, x in triggers],
        "tests": stored.get("tests", []),
        "sections": {name: len(section.content) for name, section in bundle.sections.items()},
        "sweep": _sweep(own, cpus, budget_us, rate),
    }


def _microseconds(cost: Estimate) -> float:
    return round(cost.ns / 1000, 1)


def _facts(whole: plan.Plan, check: plan.Check, cost: Estimate) -> dict[str, object]:
    primitive = whole.primitives[check.steps[-1].primitive].name if check.steps else ""
    return {
        "label": f"{check.pack}.{check.name}",
        "primitive": primitive.removeprefix("rimm/"),
        "tasks": cost.tasks,
        "bytes": cost.bytes,
        "smm_us": _microseconds(cost),
        "exact": cost.exact,
    }


def _sweep(
    checks: list[tuple[plan.Check, Estimate]], cpus: int, budget_us: float, rate: float
) -> dict[str, object]:
    costs = [cost for _, cost in checks]
    smm_us = sum(map(_microseconds, costs))
    bins = math.ceil(smm_us / budget_us)
    shares = (_microseconds(cost) / check.every_ms for check, cost in checks if check.every_ms)
    return {
        "tasks": sum(cost.tasks for cost in costs),
        "bytes": sum(cost.bytes for cost in costs),
        "smm_us": smm_us,
        "exact": all(cost.exact for cost in costs),
        "bins": bins,
        "seconds": bins / rate,
        "smm_share": sum(shares) / 1000,
        "cpus": cpus,
        "budget_us": budget_us,
        "bins_per_second": rate,
    }


def _text(whole: plan.Plan, detect: plan.Detect, is_inner: bool = False) -> str:
    """A trigger's hypothesis as a pack would write it."""
    if isinstance(detect, plan.DetectCheck):
        return whole.checks[detect.check].name
    joint = " or " if isinstance(detect, plan.DetectOr) else " and "
    joined = joint.join(_text(whole, part, is_inner=True) for part in detect.parts)
    return f"({joined})" if is_inner else joined

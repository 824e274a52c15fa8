"""What a Bundle holds, and what running it will cost."""

import math
from typing import Any

from rimm_compiler.bundle.container import Bundle
from rimm_compiler.bundle.cost import estimate
from rimm_dsl.errors import RimmError


def summarise(
    bundle: Bundle, cpus: int, budget_us: float, bins_per_second: float
) -> dict[str, Any]:
    """The plan, with estimates for each Check and for one sweep over them all."""
    try:
        return _summarise(bundle, cpus, budget_us, bins_per_second)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"this Bundle's plan is not valid ({type(error).__name__}: {error})"
        raise RimmError(cause, "Compile the pack again.") from None


def _summarise(bundle: Bundle, cpus: int, budget_us: float, rate: float) -> dict[str, Any]:
    plan = bundle.plan
    checks = [_check(check, plan["primitives"], cpus, budget_us) for check in plan["checks"]]
    own = [check for check in checks if not check.get("imported")]
    sweep = {key: sum(check[key] for check in own) for key in ("tasks", "bytes", "smm_us")}
    bins = math.ceil(sweep["smm_us"] / budget_us)
    scheduled = [check for check in own if check.get("every_ms")]
    return {
        "target": plan["target"] | {"name": str(plan["target"]["name"])},
        "packs": [{key: str(pack[key]) for key in ("name", "version")} for pack in plan["packs"]],
        "primitives": plan["primitives"],
        "checks": checks,
        "triggers": [_trigger(trigger, checks) for trigger in plan.get("triggers", [])],
        "tests": plan.get("tests", []),
        "sections": {name: len(section.content) for name, section in bundle.sections.items()},
        "sweep": {
            **sweep,
            "exact": all(check["exact"] for check in own),
            "bins": bins,
            "seconds": bins / rate,
            "smm_share": sum(check["smm_us"] / check["every_ms"] for check in scheduled) / 1000,
            "cpus": cpus,
            "budget_us": budget_us,
            "bins_per_second": rate,
        },
    }


def _check(
    check: dict[str, Any], primitives: list[dict[str, Any]], cpus: int, budget_us: float
) -> dict[str, Any]:
    cost, steps = estimate(check, primitives, cpus, budget_us * 1000), check.get("steps")
    primitive = primitives[steps[-1]["primitive"]]["name"] if steps else ""
    return check | {
        "label": f"{check['pack']}.{check['name']}",
        "primitive": primitive.removeprefix("rimm/"),
        "tasks": cost.tasks,
        "bytes": cost.bytes,
        "smm_us": round(cost.ns / 1000, 1),
        "exact": cost.exact,
    }


def _trigger(trigger: dict[str, Any], checks: list[dict[str, Any]]) -> dict[str, Any]:
    def text(detect: dict[str, Any], inner: bool) -> str:
        ((key, value),) = detect.items()
        if key == "check":
            return str(checks[value]["name"])
        joined = f" {key} ".join(text(part, True) for part in value)
        return f"({joined})" if inner else joined

    return trigger | {"name": str(trigger["name"]), "text": text(trigger["detect"], False)}

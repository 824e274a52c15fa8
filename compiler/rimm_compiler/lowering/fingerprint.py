"""The digest of what a Check measures, which its baselines belong to."""

import hashlib
import json
from typing import Any

from rimm_compiler import plan
from rimm_compiler.lowering.program import Program

# These members of a judge say only how its findings are reported.
_OF_REPORTS: dict[str, Any] = {
    "columns": {"__all__": {"name"}},
    "lists": {"registries": {"__all__": {"via", "replaces"}}},
}


def fingerprint(program: Program, judge: plan.Judge) -> str:
    """Oracles store it, so it must be the same for the same Check in every release.

    A step's primitive counts by its name, as its index depends on the other Checks. A column's
    name does not count, as it is only how the pack spells it.
    """
    steps = [
        step.to_json() | {"primitive": source.plugin.identity}
        for step, source in zip(program.steps, program.sources, strict=True)
    ]
    rule = judge.model_dump(mode="json", exclude=_OF_REPORTS)
    text = json.dumps([steps, rule], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]

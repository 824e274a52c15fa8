"""A drill, and the changes that drills are made of."""

from dataclasses import dataclass, field
from typing import Any

from rimm_compiler.lowering.hooks import Change
from rimm_compiler.lowering.steps import Step, word_of
from rimm_dsl.words import MASK, Word


@dataclass(frozen=True)
class Drill:
    """Its members are those of the Bundle, with steps and words in place of indexes."""

    name: str
    ways: list[list[Change]]
    sure: bool = False
    blinding: bool = False
    each: Step | None = None
    among: Step | None = None
    span: dict[str, Any] | None = None
    spare: list[dict[str, Any]] = field(default_factory=list)
    unit: int = 0
    mapped: bool = False


def argument(step: Step, name: str) -> Any:
    """What the step's call gave for a parameter, or else its default."""
    return word_of(step.arguments.get(name, step.plugin.manifest.parameters[name].default))


def flip(address: Word, bits: int = 1, width: int = 1, kind: str = "memory") -> Change:
    return {"kind": kind, "address": address, "width": width, "xor": bits}


def write(address: Word, value: Word, width: int = 8) -> Change:
    ones = MASK >> 64 - 8 * width
    return {
        "kind": "memory",
        "address": address,
        "width": width,
        "clear": ones,
        "set": value & ones,
    }

"""Drills for the primitives that measure a range of addresses."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rimm_compiler.drilling.model import Drill, argument, flip
from rimm_compiler.drilling.state import FRAME_BITS
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.steps import Step, word_of
from rimm_dsl.words import GIVEN, apply, choose

_WRITABLE, _NO_EXECUTE = 1 << 1, 1 << 63
_GATES, _GATE_SIZE, _DESCRIPTOR_SIZE = 256, 16, 8


def _ignored(step: Step) -> list[dict[str, Any]]:
    """The ranges of a step whose only table is `ignore`."""
    parts = step.members.get("data", []) if "ignore" in step.arguments else []
    return [
        {"start": part["words"][0], "length": part["words"][1], "each": part.get("each")}
        for part in parts
    ]


def _over_span(step: Step, name: str) -> Drill:
    return Drill(name, [], each=step.members.get("each"), span=step.members["span"])


def _flips(step: Step) -> list[list[dict[str, Any]]]:
    reads = step.plugin.manifest.plugin.reads
    kind = "physical" if "physical" in reads and "virtual" not in reads else "memory"
    return [[flip(GIVEN, bits, kind=kind)] for bits in (0x01, 0xFF)]


def digests(_: Context, step: Step) -> Iterator[Drill]:
    yield replace(_over_span(step, "a byte"), ways=_flips(step), spare=_ignored(step), sure=True)


def any_span(_: Context, step: Step) -> Iterator[Drill]:
    """A plugin may look at only a part of each granule, and may allow what it finds there."""
    granule = step.members.get("granule", 4096)
    yield replace(_over_span(step, "a granule's first byte"), ways=_flips(step), unit=granule)


def mapping(_: Context, step: Step) -> Iterator[Drill]:
    def drill(name: str, *ways: dict[str, int], sure: bool = True) -> Drill:
        changes = [[{"kind": "page", "address": GIVEN, **way}] for way in ways]
        return replace(
            _over_span(step, name), ways=changes, spare=_ignored(step), mapped=True, sure=sure
        )

    writable, executable = argument(step, "writable"), argument(step, "executable")
    if not writable:
        yield drill("a writable page", {"set": _WRITABLE})
    if not executable:
        yield drill("an executable page", {"clear": _NO_EXECUTE})
    if writable and executable and not argument(step, "writable_code"):
        yield drill("a page of writable code", {"set": _WRITABLE, "clear": _NO_EXECUTE})
    if argument(step, "contiguous"):
        # A range within one large page stays in one piece wherever that page is.
        yield drill("a moved page", *({"xor": bit} for bit in FRAME_BITS), sure=False)


def table(context: Context, step: Step) -> Iterator[Drill]:
    name = argument(step, "name")
    register = context.step("rimm.register", name=name)
    unit = _GATE_SIZE if name == "idtr" else _DESCRIPTOR_SIZE
    length = (register.word(1) & 0xFFFF) + 1
    for most in (argument(step, "length"), *([_GATES * unit] if name == "idtr" else [])):
        length = choose(apply("lt", most, length), most, length)
    spare = [part | {"start": register.word() + word_of(part["start"])} for part in _ignored(step)]
    span = {"start": register.word(), "length": length}
    yield Drill("an entry", [[flip(GIVEN)]], span=span, spare=spare, unit=unit)

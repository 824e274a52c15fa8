"""Drills for the primitives that measure one value: a register, an MSR, a word or a translation."""

from collections.abc import Iterator

from rimm_compiler.drilling.model import Drill, argument, flip
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.steps import Step
from rimm_dsl.words import MASK

# The lowest bit of the frame in an entry for 4 KiB, 2 MiB and 1 GiB.
FRAME_BITS = (1 << 12, 1 << 21, 1 << 30)


def _bits(step: Step, width: int = 8) -> list[int]:
    """A few of the bits that the step looks at. One change may be allowed where another is not."""
    mask = argument(step, "mask")
    mask = mask if isinstance(mask, int) else MASK
    bits = [1 << n for n in range(8 * width) if mask >> n & 1]
    return list(dict.fromkeys(bits[:3] + bits[-1:]))


def register(_: Context, step: Step) -> Iterator[Drill]:
    name = argument(step, "name")
    ways = [[{"kind": "register", "name": name, "xor": bit}] for bit in _bits(step)]
    yield Drill(f"a bit of {name}", ways)


def msr(_: Context, step: Step) -> Iterator[Drill]:
    if isinstance(index := argument(step, "index"), int):
        ways = [[{"kind": "msr", "index": index, "xor": bit}] for bit in _bits(step)]
        yield Drill(f"a bit of MSR {index:#x}", ways)


def value(_: Context, step: Step) -> Iterator[Drill]:
    at, width = argument(step, "at"), argument(step, "width")
    if argument(step, "text"):
        yield Drill("a letter of the text", [[flip(at, bit)] for bit in (1, 2)])
    elif isinstance(width, int):
        yield Drill("a bit of the value", [[flip(at, bit, width)] for bit in _bits(step, width)])


def translate(_: Context, step: Step) -> Iterator[Drill]:
    at = argument(step, "at")
    yield Drill("the page", [[{"kind": "page", "address": at, "xor": bit}] for bit in FRAME_BITS])

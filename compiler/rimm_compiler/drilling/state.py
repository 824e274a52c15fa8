"""Drills for the primitives that measure one value: a register, an MSR, a word or a translation."""

from collections.abc import Iterator

from rimm_compiler.drilling.edits import flip, number
from rimm_compiler.lowering.changes import Change, Msr, Page, Register
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.drills import Drill
from rimm_compiler.lowering.steps import Step
from rimm_dsl.words import MASK, Expr

# The lowest bit of the frame in an entry for 4 KiB, 2 MiB and 1 GiB.
FRAME_BITS = (1 << 12, 1 << 21, 1 << 30)


def _bits(step: Step, width: int = 8) -> list[int]:
    """A few of the bits that the step looks at. One change may be allowed where another is not."""
    given = step.argument("mask")
    mask = given if isinstance(given, int) else MASK
    bits = [1 << n for n in range(8 * width) if mask >> n & 1]
    return list(dict.fromkeys(bits[:3] + bits[-1:]))


def register(_: Context, step: Step) -> Iterator[Drill]:
    name = str(step.argument("name"))
    yield Drill(f"a bit of {name}", [[Change(Register(name), xor=bit)] for bit in _bits(step)])


def msr(_: Context, step: Step) -> Iterator[Drill]:
    index = number(step, "index")
    name = f"MSR {index:#x}" if isinstance(index, int) else "the MSR"
    yield Drill(f"a bit of {name}", [[Change(Msr(index), xor=bit)] for bit in _bits(step)])


def value(_: Context, step: Step) -> Iterator[Drill]:
    at, width = number(step, "at"), number(step, "width")
    if step.argument("text"):
        yield Drill("a letter of the text", [[flip(at, bit)] for bit in (1, 2)])
    elif isinstance(width, int) and isinstance(mask := step.argument("mask"), Expr):
        yield Drill("the bits of the mask", [[flip(at, mask, width)]])
    elif isinstance(width, int):
        yield Drill("a bit of the value", [[flip(at, bit, width)] for bit in _bits(step, width)])


def translate(_: Context, step: Step) -> Iterator[Drill]:
    page = Page(number(step, "at"))
    yield Drill("the page", [[Change(page, xor=bit)] for bit in FRAME_BITS])

"""The changes that drills make, and the arguments of a step that they are worked out from."""

from rimm_compiler.lowering.changes import Change, Memory, overwrite
from rimm_compiler.lowering.steps import Step
from rimm_dsl.words import MASK, Expr, Word


def number(step: Step, name: str) -> Word:
    """A numeric argument of the step's call, or its default. With neither, 0."""
    argument = step.argument(name)
    return argument if isinstance(argument, int | Expr) else 0


def flip(address: Word, bits: Word = 1, width: int = 1) -> Change:
    return Change(Memory(address, width), xor=bits)


def write(address: Word, value: Word, width: int = 8) -> Change:
    return overwrite(Memory(address, width), value & (MASK >> 64 - 8 * width))

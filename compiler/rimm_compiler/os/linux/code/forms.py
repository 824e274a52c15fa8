"""Forms: fixed bytes with holes, and a rule for the value in each hole."""

from enum import IntEnum
from typing import NamedTuple


class NotUnderstood(Exception):
    """The code patches itself in a way that the compiler cannot describe."""


class Space(IntEnum):
    """What an offset is counted from. A module's imports follow, one space each."""

    ABSOLUTE = 0
    KERNEL = 1
    FREED = 2  # a module's init sections, whose address nobody keeps
    TEXT = 3
    RODATA = 4
    RO_AFTER_INIT = 5
    DATA = 6
    PER_CPU = 7
    IMPORTS = 8


class Rule(IntEnum):
    AT = 0  # `offset` in `space`, plus `delta`
    OWN = 1  # the site's own operand, plus `delta`
    FUNCTION = 2  # a function's entry; with a `delta`, the thunk in front of one
    STORED = 3  # what the variable at kernel `offset` holds, plus `delta`
    REGISTERED = 4  # a destination that registry `offset` has for this site
    THUNK = 5  # the address of `delta` bytes that equal `offset`
    LISTED = 6  # no bytes: registry `offset` has this site
    POINTS = 7  # no bytes: the variable at kernel `offset` points to kernel `delta`


class Registry(IntEnum):
    """What the kernel says that it has hooked. Forms refer to the first three and the last."""

    TRACED = 0
    TRAMPOLINES = 1
    DISPATCHERS = 2
    PROBES = 3  # a breakpoint, or a jump to the destination, may lie at the site
    OWNERS = 4  # of the entries that name none
    NAMES = 5  # the label names the code at the destination
    REPORTED = 6  # excuses nothing
    JUMPS = 7  # trampolines that a traced function jumps to, in place of calling them


class Hole(NamedTuple):
    """A relative hole holds its value less the address of its own end, as a branch does."""

    at: int
    width: int
    relative: bool
    rule: Rule
    space: int = Space.ABSOLUTE
    offset: int = 0
    delta: int = 0
    shift: int = 0


class Form(NamedTuple):
    """`code` has zeros where the holes are."""

    code: bytes
    holes: tuple[Hole, ...] = ()

    def then(self, tail: bytes) -> "Form":
        return Form(self.code + tail, self.holes)

    def given(self, rule: Rule, offset: int, delta: int = 0) -> "Form":
        """This form, legal only under a condition."""
        return Form(self.code, (*self.holes, Hole(0, 0, False, rule, 0, offset, delta)))

    def splice(self, at: int, part: "Form") -> "Form":
        end = at + len(part.code)
        kept = [hole for hole in self.holes if not (hole.width and at <= hole.at < end)]
        added = [hole._replace(at=hole.at + at) for hole in part.holes]
        return Form(self.code[:at] + part.code + self.code[end:], tuple(sorted(kept + added)))


class Shape(NamedTuple):
    """All the forms of a site. Many sites share one, and differ only in their operand."""

    kind: str
    forms: tuple[Form, ...]

    @property
    def length(self) -> int:
        return len(self.forms[0].code)


def shape(kind: str, forms: list[Form]) -> Shape:
    if len({len(form.code) for form in forms}) != 1 or not 0 < len(forms[0].code) < 256:
        raise NotUnderstood(f"the forms of a site ({kind}) differ in length")
    return Shape(kind, tuple(dict.fromkeys(forms)))


def branch(opcode: bytes, rule: Rule, offset: int = 0, delta: int = 0, width: int = 4) -> Form:
    """A call or jump. With `Rule.AT`, `offset` is in the kernel."""
    hole = Hole(len(opcode), width, True, rule, Space.KERNEL, offset, delta)
    return Form(opcode + bytes(width), (hole,))

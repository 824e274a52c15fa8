"""64-bit words that may be known only during a scan: the Bundle's expressions, with folding."""

import operator
from collections.abc import Callable, Iterator
from typing import Literal

MASK = (1 << 64) - 1
MAX_OPERATIONS = 1000
MAX_DEPTH = 100

Operator = Literal["add", "sub", "mul", "div", "and", "or", "xor", "shl", "shr", "eq", "lt"]


class TooComplex(Exception):
    """An expression has more operations, or is deeper, than a Bundle may hold."""


class AnyStep:
    """A measurement whose records a word may use. The compiler's `Step` is the one kind."""


class Expr:
    """An operation that the runtime performs. `+`, `-`, `*`, `&` and `|` build larger ones.

    A step among the operands stands where the Bundle will have the step's index, so a word
    carries with it the steps that it depends on.
    """

    __slots__ = ("_hash", "decided", "depth", "operands", "operator", "size")

    def __init__(self, operator: str, *operands: "Operand", max_depth: int = MAX_DEPTH) -> None:
        self.operator = operator
        self.operands = operands
        inner = [operand for operand in operands if isinstance(operand, Expr)]
        self.size: int = 1 + sum(part.size for part in inner)
        self.depth: int = 1 + max((part.depth for part in inner), default=0)
        self.decided: bool = operator != "undecided" and all(part.decided for part in inner)
        self._hash = hash((operator, operands))
        if self.size > MAX_OPERATIONS or self.depth > max_depth:
            raise TooComplex

    @property
    def word_operands(self) -> tuple["Word", ...]:
        """The operands, less any step or name."""
        return tuple(operand for operand in self.operands if isinstance(operand, int | Expr))

    def parts(self) -> Iterator["Operand"]:
        """This operation, and all its operands at any depth, from left to right."""
        pending: list[Operand] = [self]
        while pending:
            yield (part := pending.pop())
            if isinstance(part, Expr):
                pending += reversed(part.operands)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Expr):
            return False
        return (self.operator, self.operands) == (other.operator, other.operands)

    def __repr__(self) -> str:
        return f"{self.operator}({', '.join(map(repr, self.operands))})"

    def __add__(self, other: "Word") -> "Word":
        return apply("add", self, other)

    def __sub__(self, other: "Word") -> "Word":
        return apply("sub", self, other)

    def __rsub__(self, other: "Word") -> "Word":
        return apply("sub", other, self)

    def __mul__(self, other: "Word") -> "Word":
        return apply("mul", self, other)

    def __and__(self, other: "Word") -> "Word":
        return apply("and", self, other)

    def __or__(self, other: "Word") -> "Word":
        return apply("or", self, other)

    __radd__, __rmul__, __rand__, __ror__ = __add__, __mul__, __and__, __or__


Word = int | Expr
Operand = Word | AnyStep | str

BASE = Expr("base")
CPU = Expr("cpu")
GIVEN = Expr("given")

_FOLD: dict[Operator, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.floordiv,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "eq": lambda a, b: int(a == b),
    "lt": lambda a, b: int(a < b),
}


# The language's operators that are one operation each.
OPERATORS: dict[str, Operator] = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "div",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "shl",
    ">>": "shr",
}


def unsigned(word: Word) -> Word:
    """A negative constant as the 64 bits that the runtime sees."""
    return word & MASK if isinstance(word, int) else word


def undecided(name: str) -> Expr:
    """A word that a kernel would decide, when none was given."""
    return Expr("undecided", name)


def split(word: Word) -> tuple[Expr | None, int]:
    """The part that only a scan knows, if any, and the constant that is added to it."""
    if isinstance(word, int):
        return None, word
    match word.operator, word.operands:
        case "add", (Expr() as core, int(offset)):
            return core, offset - (1 << 64) if offset >> 63 else offset
    return word, 0


def image_offset(word: Word) -> int | None:
    """How far `word` lies from the kernel base, if that is a constant."""
    core, offset = split(word)
    return offset if core == BASE else None


def apply(name: Operator, left: Word, right: Word) -> Word:
    """One of the Bundle's arithmetic forms. Two constants give a constant, which does not wrap."""
    if isinstance(left, int) and isinstance(right, int):
        return _FOLD[name](left, right)
    (first, a), (second, b) = split(left), split(right)
    if name in ("sub", "eq", "lt") and first == second:
        return _FOLD[name](a, b)
    if name in ("add", "sub"):
        if first is not None and second is not None:
            core = Expr(name, first, second)
        elif second is not None and name == "sub":
            core = Expr(name, 0, second)
        else:
            core = first or second or BASE
        offset = _FOLD[name](a, b) & MASK
        return Expr("add", core, offset) if offset else core
    return Expr(name, unsigned(left), unsigned(right))


def choose(condition: Word, then: Word, otherwise: Word) -> Word:
    if isinstance(condition, int):
        return then if condition else otherwise
    return Expr("if", condition, unsigned(then), unsigned(otherwise))

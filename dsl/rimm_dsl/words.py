"""64-bit words that may be known only during a scan: the Bundle's expressions, with folding."""

import operator
from collections.abc import Callable, Hashable

MASK = (1 << 64) - 1
MAX_OPERATIONS = 1000
MAX_DEPTH = 100


class TooComplex(Exception):
    """An expression has more operations, or is deeper, than a Bundle may hold."""


class Expr:
    """An operation that the runtime performs. `+`, `-`, `*`, `&` and `|` build larger ones.

    An operand that is no word is a step. It stands where the Bundle will have the step's index, so
    a word carries with it the steps that it depends on.
    """

    __slots__ = ("_hash", "decided", "depth", "operands", "operator", "size")

    def __init__(self, operator: str, *operands: Hashable) -> None:
        self.operator = operator
        self.operands = operands
        inner = [operand for operand in operands if isinstance(operand, Expr)]
        self.size: int = 1 + sum(part.size for part in inner)
        self.depth: int = 1 + max((part.depth for part in inner), default=0)
        self.decided: bool = operator != "undecided" and all(part.decided for part in inner)
        self._hash = hash((operator, operands))
        if self.size > MAX_OPERATIONS or self.depth > MAX_DEPTH:
            raise TooComplex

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

BASE = Expr("base")
CPU = Expr("cpu")
GIVEN = Expr("given")

_FOLD: dict[str, Callable[[int, int], int]] = {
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


def apply(name: str, left: Word, right: Word) -> Word:
    """One of the Bundle's arithmetic forms. Two constants give a constant, which does not wrap."""
    if isinstance(left, int) and isinstance(right, int):
        return _FOLD[name](left, right)
    (first, a), (second, b) = split(left), split(right)
    if name in ("sub", "eq", "lt") and first == second:
        return _FOLD[name](a, b)
    if name in ("add", "sub"):
        if first is not None and second is not None:
            core = Expr(name, first, second)
        elif first is not None or name == "add":
            core = first or second or BASE
        else:
            core = Expr(name, 0, second)
        offset = _FOLD[name](a, b) & MASK
        return Expr("add", core, offset) if offset else core
    return Expr(name, *(x & MASK if isinstance(x, int) else x for x in (left, right)))


def choose(condition: Word, then: Word, otherwise: Word) -> Word:
    if isinstance(condition, int):
        return then if condition else otherwise
    return Expr(
        "if", condition, *(x & MASK if isinstance(x, int) else x for x in (then, otherwise))
    )

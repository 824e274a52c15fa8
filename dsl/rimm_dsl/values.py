"""The values of the language. A new type is a subclass of `Value`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Missing, SourceError, Undecided, choose_from
from rimm_dsl.source import Span
from rimm_dsl.words import AnyStep, Expr, Word

REGISTERS = ("cr0", "cr3", "cr4", "idtr", "gdtr", "ldtr", "dr7", "efer")


def with_article(type_name: str) -> str:
    return f"{'an' if type_name[0] in 'aeiou' else 'a'} {type_name}"


class Value:
    type_name: ClassVar[str]

    @property
    def described(self) -> str:
        return with_article(self.type_name)

    def member(self, name: str, span: Span) -> "Value":
        """`self.name`"""
        raise SourceError(Code.TYPE_MISMATCH, f"{self.described} has no member `{name}`", span)

    def index(self, position: int, span: Span) -> "Value":
        """`self[position]`"""
        raise SourceError(Code.TYPE_MISMATCH, f"{self.described} cannot be indexed", span)

    def operate(self, operator: str, other: "Value", span: Span) -> "Value | None":
        """`self operator other`, for a type that has operators of its own."""
        return None

    def reflected(self, operator: str, left: "Value", span: Span) -> "Value | None":
        """`left operator self`, if `left` has no answer."""
        return None

    def unary(self, operator: str) -> "Value | None":
        """`operator self`"""
        return None

    def text(self) -> str | None:
        """What `${name}` puts into a string, if this value has a short spelling."""
        return None


class Deferred(Value, ABC):
    """A value that only the Inspector works out, so an `if` on it keeps both branches."""

    @abstractmethod
    def choose(self, then: Value, otherwise: Value) -> Value:
        """`if self then then else otherwise`"""


@dataclass(frozen=True)
class Unknown(Value):
    """Anything at all: what a kernel would decide, when none was given."""

    type_name = "unknown"

    def member(self, name: str, span: Span) -> Value:
        return self

    def index(self, position: int, span: Span) -> Value:
        return self

    def text(self) -> str:
        raise Undecided


@dataclass(frozen=True)
class Absent(Value):
    """A list's item that this kernel lacks. Only using it is an error, so a loop may ask `has`."""

    type_name = "absent"
    error: Missing
    name: str | None = None

    def text(self) -> str:
        if self.name is None:
            raise self.error
        return self.name


@dataclass(frozen=True)
class Numeric(Value):
    word: Word

    def constant(self, span: Span) -> int:
        if isinstance(self.word, int):
            return self.word
        if not self.word.decided:
            raise Undecided
        message = "this is known only during a scan"
        raise SourceError(Code.NOT_CONSTANT, message, span, "needed at compile time")

    def text(self) -> str | None:
        if isinstance(self.word, Expr) and not self.word.decided:
            raise Undecided
        return str(self.word) if isinstance(self.word, int) else None


class Integer(Numeric):
    type_name = "integer"


class Size(Numeric):
    type_name = "size"


class Duration(Numeric):
    """In milliseconds."""

    type_name = "duration"


class Percentage(Numeric):
    type_name = "percentage"


@dataclass(frozen=True)
class Address(Numeric):
    """`name` and `extent` are those of the symbol, when the address is exactly one."""

    type_name = "address"
    per_cpu: bool = False
    name: str | None = field(default=None, compare=False)
    extent: int | None = field(default=None, compare=False)

    def text(self) -> str | None:
        return self.name or (hex(self.word) if isinstance(self.word, int) else None)

    def placed(self, span: Span) -> Word:
        """The word, for use as a place in memory, which a bare per-CPU variable is not."""
        if self.per_cpu:
            message = "this is a per-CPU variable, so each CPU has it somewhere else"
            help = f"write `percpu({span.one_line})`"
            raise SourceError(Code.TYPE_MISMATCH, message, span, help=help)
        return self.word


@dataclass(frozen=True)
class Boolean(Numeric):
    """`word` is 0 or 1. `why` says what a kernel lacks, when that made it false."""

    type_name = "boolean"
    why: str = field(default="", compare=False)

    def text(self) -> str | None:
        return {0: "false", 1: "true"}.get(self.word) if isinstance(self.word, int) else None


@dataclass(frozen=True)
class String(Value):
    type_name = "string"
    value: str

    def text(self) -> str:
        return self.value


@dataclass(frozen=True)
class Register(Value):
    type_name = "register"
    name: str

    def text(self) -> str:
        return self.name


@dataclass(frozen=True)
class Range(Value):
    """`length` bytes or numbers from `start`; with `each`, one range for each record of a step."""

    type_name = "range"
    start: Word
    length: Word
    of_addresses: bool = True
    each: AnyStep | None = None

    @property
    def end(self) -> Word:
        return self.start + self.length

    def member(self, name: str, span: Span) -> Value:
        bound = Address if self.of_addresses else Integer
        members = {"start": bound(self.start), "end": bound(self.end), "length": Size(self.length)}
        if name not in members:
            message = f"a range has no member `{name}`"
            raise SourceError(Code.UNKNOWN_NAME, message, span, help=choose_from(name, members))
        if self.each is not None:
            raise SourceError(Code.BAD_VALUE, f"these are many ranges, with no one `{name}`", span)
        return members[name]


class List(Value):
    type_name = "list"

    def __init__(self, items: tuple[Value, ...]) -> None:
        self.items = items
        inner = [item for item in items if isinstance(item, List)]
        self.weight: int = len(items) + sum(part.weight for part in inner)
        self.depth: int = 1 + max((part.depth for part in inner), default=0)
        holes = (item.hole if isinstance(item, List) else item for item in items)
        # The first item, at any depth, that is not a proper value. Absent ones come first.
        self.hole: Absent | Unknown | None = min(
            (hole for hole in holes if isinstance(hole, Absent | Unknown)),
            key=lambda hole: isinstance(hole, Unknown),
            default=None,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, List) and self.items == other.items

    def __hash__(self) -> int:
        return hash(self.items)

    def flat(self) -> Iterator[Value]:
        """The items, with lists among them spread out."""
        for item in self.items:
            yield from item.flat() if isinstance(item, List) else [item]

    def index(self, position: int, span: Span) -> Value:
        if not 0 <= position < len(self.items):
            message = f"index {position} is outside a list of {len(self.items)}"
            raise SourceError(Code.BAD_VALUE, message, span)
        return self.items[position]


def flatten(value: Value) -> list[Value]:
    """The items of a list at any depth, or else the value alone."""
    return list(value.flat()) if isinstance(value, List) else [value]


def expect_type(value: Value, types: tuple[str, ...], span: Span, what: str) -> None:
    """Refuse a value of another type. Raises `Undecided` if there is no telling."""
    if isinstance(value, Unknown) or (isinstance(value, List) and value.hole):
        raise Undecided
    if types and value.type_name not in types:
        *rest, last = map(with_article, types)
        wanted = f"{', '.join(rest)} or {last}" if rest else last
        examples = {"duration": "30s", "percentage": "10%", "string": '"text"', "range": "a .. b"}
        help = f"for example, `{examples[types[0]]}`" if types[0] in examples else ""
        message, label = f"{what} must be {wanted}", f"this is {value.described}"
        raise SourceError(Code.TYPE_MISMATCH, message, span, label, help=help)

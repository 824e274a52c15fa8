"""Walks as values of the language, and what a field means within one."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import zip_longest

from rimm_compiler.library.walks.contents import (
    form_of,
    is_array,
    is_call,
    is_integer,
    is_number,
    text_length,
    unwrapped,
)
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.layouts import FieldValue, Formula, TypeValue
from rimm_compiler.target import Type
from rimm_compiler.walks import terms
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import Field, load, offset
from rimm_dsl import values
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError
from rimm_dsl.source import Span
from rimm_dsl.values import Value
from rimm_dsl.words import OPERATORS, Word, apply, choose


def same_type(a: Type, b: Type) -> bool:
    """BTF may hold one struct more than once."""
    return a == b or (bool(a.name) and (a.name, a.size) == (b.name, b.size))


@dataclass(frozen=True)
class WalkValue(Value):
    """`types` has the type of each level's elements, or None where the pack gave none."""

    type_name = "walk"
    walk: Walk
    types: tuple[Type | None, ...]

    def where(self, condition: Word) -> "WalkValue":
        return replace(self, walk=self.walk.where(condition))

    def member(self, name: str, span: Span) -> Value:
        if (held := self.types[-1]) is None:
            message = "the type of this walk's elements is not known"
            raise SourceError(Code.TYPE_MISMATCH, message, span, help="give the walk `of:`")
        return TypeValue(held.name, held, self.walk).member(name, span)

    def operate(self, operator: str, other: Value, span: Span) -> Value | None:
        return Formula(operator, (self, other)) if operator in ("==", "!=") else None

    def reflected(self, operator: str, left: Value, span: Span) -> Value | None:
        return self.operate(operator, left, span)


OUTSIDE = WalkValue(Walk(), ())


def walk_of(call: Call, name: str) -> WalkValue:
    """An argument that is a walk; or an address or a list of them, as a walk of those objects."""
    value = call[name]
    if isinstance(value, WalkValue):
        return value
    places = call.each(name, values.Numeric)
    if not places:
        raise call.error(name, f"`{name}` is an empty list, so there is nothing to measure")
    span = call.span(name)
    words = [x.placed(span) if isinstance(x, values.Address) else x.word for x in places]
    if 0 in words:
        raise call.error(name, f"`{name}` is a null address")
    return WalkValue(Walk().objects(*words), (None,))


@dataclass(frozen=True)
class FieldReader:
    """Translates fields and formulas for one walk. Errors point at `span`."""

    within: WalkValue
    span: Span

    def error(self, message: str, help: str = "") -> SourceError:
        return SourceError(Code.TYPE_MISMATCH, message, self.span, help=help)

    def level(self, owner: TypeValue | WalkValue) -> Walk:
        """The level that a walk names, or else the innermost whose elements are of this type."""
        if owner.walk and self.within.walk.is_inside(owner.walk):
            return self.within.walk.outer(len(owner.walk.levels) - 1)
        if owner.walk:
            message = "this names a walk that is not being walked here"
            raise self.error(message, "nest this walk in that one with `each:`")
        assert isinstance(owner, TypeValue)
        types = self.within.types
        for depth, held in reversed(list(enumerate(types))):
            if held is not None and same_type(held, owner.type):
                return self.within.walk.outer(depth)
        if types and types[-1] is None:
            return self.within.walk
        visited = ", ".join(f"`{held}`" for held in types if held)
        if not visited:
            message = f"there is no `{owner.name}` here to read"
            raise self.error(message, f"add `each:` with a walk over `{owner.name}`")
        raise self.error(f"this walk visits no `{owner.name}`", f"it visits {visited}")

    def holder(self, field: FieldValue) -> Word:
        """The object that the last part of the path lies in."""
        start: Word = self.level(field.owner).element
        return reduce(load, field.hops, start)

    def place(self, value: Value) -> Word:
        """Where a field is. Anything else is taken for an address already."""
        if isinstance(value, FieldValue):
            return offset(self.holder(value), value.offset)
        return self.word(value)

    def field(self, value: Value) -> Field:
        return Field(self.word(value), text_length(value))

    def word(self, value: Value) -> Word:
        """An element, an array and a struct stand for their addresses."""
        match value:
            case values.Address():
                return value.placed(self.span)
            case values.Numeric():
                return value.word
            case TypeValue() | WalkValue():
                return self.level(value).element
            case FieldValue() if is_number(value):
                word: Word = load(self.holder(value), value.offset, value.size)
                return word if value.mask is None else _bits(word, value.mask, value.shift)
            case FieldValue():
                return self.place(value)
            case Formula():
                return self._formula(value.operator, *value.operands)
        raise self.error(f"{value.described} cannot be worked out for each element")

    def contents(self, value: Value) -> list[Word]:
        """What a value holds: the bytes of a string, an array or a struct, or else its one word."""
        form = form_of(value)
        size = (
            value.size if isinstance(value, FieldValue) and form == "bytes" else text_length(value)
        )
        if form in ("number", "address"):
            return [self.word(value)]
        if not 0 < size <= terms.MAX_WHOLE_TEXT:
            message = f"this has {size} bytes, and only 1 to {terms.MAX_WHOLE_TEXT} can be compared"
            raise self.error(message, "name its members, or its start with `text(x, length:)`")
        if form == "text":
            return terms.text_words(self.field(value))
        return terms.byte_words(self.word(value), size)

    def _formula(self, operator: str, *operands: Value) -> Word:
        match operator, operands:
            case "position", ((TypeValue() | WalkValue()) as owner,):
                if len((level := self.level(owner)).levels) - 1 in self.within.walk.repeated:
                    raise self.error("a walk that `descendants` repeats has no `position`")
                return level.index
            case "text", (at, _):
                return self.word(at)
            case "starts_with", (at, values.String(value=prefix)):
                return terms.starts_with(self.word(at), prefix)
            case "if", (condition, then, otherwise):
                return choose(self.word(condition), self.word(then), self.word(otherwise))
            case "place", (field,):
                return self.place(field)
            case "peek", (at, values.Integer(word=int(width))):
                return load(self.word(at), 0, width)
            case "not", (only,):
                return apply("eq", self.word(only), 0)
            case "-", (only,):
                return apply("sub", 0, self.word(only))
            case "~", (only,):
                return apply("xor", self.word(only), -1)
            case "and", (a, b):
                return terms.both(self.word(a), self.word(b))
            case "or", (a, b):
                return choose(self.word(a), 1, self.word(b))
            case "==", (a, b):
                return self._equal(a, b)
            case "!=", (a, b):
                return apply("eq", self._equal(a, b), 0)
            case "in", (a, b):
                return self._among(a, values.flatten(b))
            case (("<" | ">=" | ">" | "<="), (a, b)):
                a, b = _as_numbers(a, b)
                a, b = (a, b) if operator in ("<", ">=") else (b, a)
                less = apply("lt", self.word(a), self.word(b))
                return less if operator in ("<", ">") else apply("eq", less, 0)
            case "%", (a, b):
                x, y = self.word(a), self.word(b)
                return x - apply("div", x, y) * y
            case _, (a, b) if operator in OPERATORS:
                return apply(OPERATORS[operator], self.word(a), self.word(b))
            case "..", _:
                raise self.error("a range between fields can stand only after `in`")
        raise self.error(f"`{operator}` does not apply to a field")

    def _equal(self, a: Value, b: Value) -> Word:
        if isinstance(a, values.String | values.Numeric):
            a, b = b, a
        a, b = _as_numbers(a, b)
        if _are_compared_whole(a, b):
            pairs = zip_longest(self.contents(a), self.contents(b), fillvalue=0)
            same = [apply("eq", x, y) for x, y in pairs]
            return reduce(lambda rest, first: terms.both(first, rest), reversed(same))
        if isinstance(b, values.String):
            if not text_length(a):
                raise self.error("only a `char` array or pointer can be compared with a string")
            length = text_length(a) if is_array(a) else len(b.value.encode()) + 1
            return terms.text_equals(Field(self.word(a), length), b.value)
        other = self.word(b)
        if isinstance(a, FieldValue) and is_number(a) and isinstance(other, int) and other < 0:
            other &= (1 << 8 * a.size) - 1 if a.mask is None else a.mask >> a.shift
        return apply("eq", self.word(a), other)

    def _among(self, item: Value, members: list[Value]) -> Word:
        """By halves, which keeps a long list shallow."""
        if len(members) > 1:
            half = len(members) // 2
            return choose(self._among(item, members[:half]), 1, self._among(item, members[half:]))
        if not members:
            return 0
        if isinstance(only := members[0], Formula) and only.operator == "..":
            low, high = only.operands
            return terms.both(self._formula("<=", low, item), self._formula("<", item, high))
        if not isinstance(only, values.Range):
            return self._equal(item, only)
        if only.each is not None:
            raise self.error("`in` cannot use the ranges of a walk", "use `pointers(within: ...)`")
        return apply("lt", self.word(_as_numbers(item, only)[0]) - only.start, only.length)


def _as_numbers(a: Value, b: Value) -> tuple[Value, Value]:
    """Beside an integer, a struct that only wraps one stands for it, and not for its address."""
    x, y = unwrapped(a), unwrapped(b)
    return (x, y) if (x is not a or is_integer(a)) and (y is not b or is_integer(b)) else (a, b)


def _are_compared_whole(a: Value, b: Value) -> bool:
    """Whether they are two texts, or two arrays or structs, whose addresses would say nothing."""
    if form_of(a) == form_of(b) == "text":
        return is_call(a, "text") or is_call(b, "text") or (is_array(a) and is_array(b))
    if isinstance(a, FieldValue) and isinstance(b, FieldValue):
        return form_of(a) == form_of(b) == "bytes" and same_type(a.type, b.type)
    return False


def _bits(word: Word, mask: int, shift: int) -> Word:
    return apply("shr", word & mask, shift) if shift else word & mask


def fields_of(call: Call, name: str, within: WalkValue) -> list[Field]:
    """An argument that is one field or a list of them. Empty if it was not given."""
    reader = FieldReader(within, call.span(name))
    return [reader.field(value) for value in call.each(name, Value)]

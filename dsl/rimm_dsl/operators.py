"""What each operator does to each pair of types."""

from dataclasses import dataclass

from rimm_dsl import words
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Label, SourceError, Undecided
from rimm_dsl.source import Span
from rimm_dsl.values import (
    Address,
    Boolean,
    Duration,
    Integer,
    List,
    Numeric,
    Range,
    Register,
    Size,
    String,
    Unknown,
    Value,
    expect_type,
)
from rimm_dsl.words import MASK, OPERATORS, Word, apply, unsigned

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_COUNTS = (Integer, Size)


@dataclass(frozen=True)
class Operand:
    value: Value
    span: Span


def unary(operator: str, operand: Operand) -> Value:
    value = operand.value
    if own := value.unary(operator):
        return own
    types = ("boolean",) if operator == "not" else ("integer", "size")
    expect_type(value, types, operand.span, f"the operand of `{operator}`")
    assert isinstance(value, Numeric)
    if operator == "not":
        return Boolean(apply("eq", value.word, 0))
    if operator == "-":
        return type(value)(_fitted(apply("sub", 0, value.word), operand.span))
    return Integer(apply("xor", unsigned(value.word), MASK))


def binary(operator: str, left: Operand, right: Operand, at: Span) -> Value:
    a, b = left.value, right.value
    if isinstance(a, Unknown) or isinstance(b, Unknown):
        raise Undecided
    result = a.operate(operator, b, right.span) or b.reflected(operator, a, left.span)
    if result is not None:
        return result
    if operator == "..":
        result = _range(left, right)
    elif operator == "in":
        result = _contains(left, right, at)
    elif operator in _COMPARISONS:
        result = _compare(operator, a, b)
    elif operator in ("and", "or"):
        if isinstance(a, Boolean) and isinstance(b, Boolean):
            why = "; ".join(dict.fromkeys(filter(None, (a.why, b.why))))
            result = Boolean(apply("and" if operator == "and" else "or", a.word, b.word), why)
    elif isinstance(a, Numeric) and isinstance(b, Numeric):
        result = _arithmetic(operator, a, b, left.span.to(right.span))
    elif operator == "+" and isinstance(a, String) and isinstance(b, String):
        result = String(a.value + b.value)
    elif operator == "+" and isinstance(a, List) and isinstance(b, List):
        result = List(a.items + b.items)
    if result is None:
        addresses = isinstance(a, Address) and isinstance(b, Address)
        raise SourceError(
            Code.TYPE_MISMATCH,
            f"`{operator}` does not apply to {a.described} and {b.described}",
            at,
            help="subtract two addresses for a size, or join them with `..`" if addresses else "",
            also=[Label(left.span, a.type_name), Label(right.span, b.type_name)],
        )
    return result


def _fitted(word: Word, span: Span) -> Word:
    if isinstance(word, int) and not -(1 << 63) <= word <= MASK:
        raise SourceError(Code.BAD_VALUE, "the result does not fit in 64 bits", span)
    return word


def _result_type(operator: str, a: Numeric, b: Numeric) -> type[Numeric] | None:
    left, right = type(a), type(b)
    if left in _COUNTS and right in _COUNTS:
        if left is right is Size and operator in ("*", "/"):
            return Integer if operator == "/" else None
        return Size if Size in (left, right) else Integer
    if left is right is Address:
        return Size if operator == "-" else None
    if left is Address and right in _COUNTS:
        return {"%": Size, ">>": Integer, "*": None, "/": None, "<<": None}.get(operator, Address)
    if left in _COUNTS and right is Address:
        return Address if operator == "+" else None
    durations = {
        (Duration, Duration): ("+", "-"),
        (Duration, Integer): ("*", "/"),
        (Integer, Duration): ("*",),
    }
    return Duration if operator in durations.get((left, right), ()) else None


def _arithmetic(operator: str, a: Numeric, b: Numeric, span: Span) -> Value | None:
    kind = _result_type(operator, a, b)
    if kind is None:
        return None
    if operator in ("/", "%") and b.word == 0:
        raise SourceError(Code.BAD_VALUE, "this divides by zero", span)
    if operator in ("<<", ">>") and isinstance(b.word, int) and not 0 <= b.word < 64:
        raise SourceError(Code.BAD_VALUE, f"a shift must be from 0 to 63, not {b.word}", span)
    if operator == "%":
        word = a.word - apply("div", a.word, b.word) * b.word
    else:
        word = apply(OPERATORS[operator], a.word, b.word)
    if kind is Address:
        per_cpu = any(isinstance(x, Address) and x.per_cpu for x in (a, b))
        return Address(_fitted(word, span), per_cpu)
    return kind(_fitted(word, span))


def _alike(a: Value, b: Value) -> bool:
    places = (*_COUNTS, Address)
    return type(a) is type(b) or (type(a) in places and type(b) in places)


def _compare(operator: str, a: Value, b: Value) -> Value | None:
    if not _alike(a, b):
        return None
    if isinstance(a, Numeric) and isinstance(b, Numeric):
        x, y = (b.word, a.word) if operator in (">", "<=") else (a.word, b.word)
        word = apply("eq" if operator in ("==", "!=") else "lt", x, y)
    elif operator in ("==", "!=") and isinstance(a, String | Register | List):
        word = int(a == b)
    else:
        return None
    return Boolean(apply("eq", word, 0) if operator in ("!=", "<=", ">=") else word)


def _contains(left: Operand, right: Operand, at: Span) -> Value | None:
    item, whole = left.value, right.value
    if isinstance(whole, Range) and whole.each is None and type(item) in (*_COUNTS, Address):
        assert isinstance(item, Numeric)
        return Boolean(apply("lt", unsigned(item.word - whole.start), whole.length))
    if not isinstance(whole, List):
        return None
    found: Word = 0
    for member in whole.flat():
        operator = "in" if isinstance(member, Range) else "=="
        equal = binary(operator, left, Operand(member, right.span), at)
        if not isinstance(equal, Boolean):
            return None
        found = equal.word if found == 0 else apply("or", found, equal.word)
    return Boolean(found)


def _range(left: Operand, right: Operand) -> Value | None:
    a, b = left.value, right.value
    if not isinstance(a, Integer | Size | Address) or not isinstance(b, Integer | Size | Address):
        return None
    start, end = (
        x.placed(span) if isinstance(x, Address) else x.word
        for x, span in ((a, left.span), (b, right.span))
    )
    span = left.span.to(right.span)
    if words.image_offset(start) is not None and isinstance(end, int) and end < 1 << 63:
        help = f"write `{left.span.one_line} .. {left.span.one_line} + {right.span.one_line}`"
        message = "this range runs from an address to a small number"
        raise SourceError(Code.TYPE_MISMATCH, message, span, help=help)
    length = end - start
    if isinstance(length, int) and length < 0:
        message = f"this range ends {-length} before it starts"
        raise SourceError(Code.EMPTY_RANGE, message, span, help="swap its ends")
    if isinstance(start, int) and start < 0:
        raise SourceError(Code.BAD_VALUE, "a range cannot start below zero", left.span)
    return Range(start, length, isinstance(a, Address) or isinstance(b, Address))

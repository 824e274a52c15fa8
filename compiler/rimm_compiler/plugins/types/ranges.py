"""Ranges of addresses, alone or in a table."""

from rimm_compiler.plugins.template import Encoder, Words
from rimm_compiler.plugins.types.base import Options, ParameterType, Slot, table_slot
from rimm_compiler.plugins.values import EmptyValue, Range, add
from rimm_dsl.words import Expr, Word

# No kernel is mapped this low, so under `relative` a smaller constant is an offset.
_OFFSET_LIMIT = 1 << 32


def checked(value: object) -> Range:
    if not isinstance(value, Range):
        raise ValueError("must be a range")
    if isinstance(value.length, int) and value.length <= 0:
        raise EmptyValue("is an empty range")
    return value


def _offset(address: Word, span: Range) -> int | None:
    """How far `address` is from the span's start, where that is known before the scan."""

    def parts(value: Word) -> tuple[Word, int]:
        if isinstance(value, int):
            return 0, value
        match value.operator, value.operands:
            case "add", (Expr() as anchor, int(constant)) | (int(constant), Expr() as anchor):
                return anchor, constant
        return value, 0

    if isinstance(address, int) and address < _OFFSET_LIMIT:
        return address
    (anchor, constant), (span_anchor, span_constant) = parts(address), parts(span.start)
    return constant - span_constant if anchor == span_anchor else None


def _cover(items: list[Range], span: Range) -> bool:
    known = [
        (start, item.length)
        for item in items
        if (start := _offset(item.start, span)) is not None and isinstance(item.length, int)
    ]
    reached = 0
    for start, length in sorted(known):
        if start <= reached:
            reached = max(reached, start + length)
    return isinstance(span.length, int) and reached >= span.length


class OneRange(ParameterType):
    name = "range"
    doc = "A range. C gets `start` and `length`"
    accepts = ("range",)

    def slots(self, parameter: Options) -> tuple[Slot, ...]:
        return (Slot("start"), Slot("length"))

    def encode(self, parameter: Options, value: object, out: Encoder) -> None:
        value = checked(value)
        if value.each is not None:
            raise ValueError("must be one range, not one for each element of a walk")
        out.number(value.start, 8)
        out.number(value.length, 8)


class Ranges(ParameterType):
    name = "ranges"
    doc = (
        "A range or a list of them, which may come from a walk. With `relative`, plain numbers "
        "are offsets into the span. C gets a `rimm_table` for `rimm_ranges_contain`"
    )
    accepts = ("range", "list")
    options = ("relative", "in_parts", "excuses")

    def slots(self, parameter: Options) -> tuple[Slot, ...]:
        return (table_slot(16),)

    def encode(self, parameter: Options, value: object, out: Encoder) -> None:
        parts = []
        items = [checked(item) for item in (value if isinstance(value, list | tuple) else [value])]
        if parameter.relative and out.span and _cover(items, out.span):
            raise ValueError("covers the whole range, which leaves nothing to measure")
        for item in items:
            start = self._placed(item, out.span) if parameter.relative else item.start
            parts.append(Words((start, item.length), item.each))
        out.table(parts)

    @staticmethod
    def _placed(item: Range, span: Range | None) -> Word:
        if span is None or not isinstance(item.start, int) or item.start >= _OFFSET_LIMIT:
            return item.start
        if isinstance(span.length, int) and item.start >= span.length:
            raise ValueError(f"starts at offset {item.start}, past the {span.length} bytes")
        return add(span.start, item.start)


class Table(ParameterType):
    name = "table"
    doc = "Bytes that the compiler prepares, in rows of `row` bytes. C gets a `rimm_table`"
    accepts = ()
    options = ("row",)

    def slots(self, parameter: Options) -> tuple[Slot, ...]:
        return (table_slot(parameter.row),)

    def encode(self, parameter: Options, value: object, out: Encoder) -> None:
        given = value if isinstance(value, list) else [value]
        parts = [part for part in given if isinstance(part, bytes)]
        if len(parts) != len(given):
            raise ValueError("must be bytes, or a list of them")
        out.table(parts)


TYPES = (OneRange(), Ranges(), Table())

"""Ranges of addresses, alone or in a table."""

from typing import TYPE_CHECKING, Any

from rimm_compiler.plugins.types.base import ParameterType, Slot, table_slot
from rimm_compiler.plugins.values import Encoder, Expression, Range, add

if TYPE_CHECKING:
    from rimm_compiler.plugins.manifest import Parameter

# No kernel is mapped this low, so under `relative` a smaller constant is an offset.
_OFFSET_LIMIT = 1 << 32


def checked(value: Any) -> Range:
    if not isinstance(value, Range):
        raise ValueError("must be a range")
    if isinstance(value.length, int) and value.length <= 0:
        raise ValueError("is an empty range")
    return value


class OneRange(ParameterType):
    name = "range"
    doc = "A range. C gets `start` and `length`"
    accepts = ("range",)

    def slots(self, parameter: "Parameter") -> tuple[Slot, ...]:
        return (Slot("start"), Slot("length"))

    def encode(self, parameter: "Parameter", value: Any, out: Encoder) -> None:
        if checked(value).each is not None:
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
    options = ("relative",)

    def slots(self, parameter: "Parameter") -> tuple[Slot, ...]:
        return (table_slot(16),)

    def encode(self, parameter: "Parameter", value: Any, out: Encoder) -> None:
        parts = []
        for item in map(checked, value if isinstance(value, list | tuple) else [value]):
            start = self._placed(item, out.span) if parameter.relative else item.start
            each = {} if item.each is None else {"each": item.each}
            parts.append({"words": [start, item.length], **each})
        out.table(parts)

    @staticmethod
    def _placed(item: Range, span: Range | None) -> Expression:
        if span is None or not isinstance(item.start, int) or item.start >= _OFFSET_LIMIT:
            return item.start
        if isinstance(span.length, int):
            if item.start >= span.length:
                raise ValueError(f"starts at offset {item.start}, past the {span.length} bytes")
            if item.start == 0 and isinstance(item.length, int) and item.length >= span.length:
                raise ValueError("covers the whole range, which leaves nothing to measure")
        return add(span.start, item.start)


class Table(ParameterType):
    name = "table"
    doc = "Bytes that the compiler prepares, in rows of `row` bytes. C gets a `rimm_table`"
    accepts = ()
    options = ("row",)

    def slots(self, parameter: "Parameter") -> tuple[Slot, ...]:
        return (table_slot(parameter.row),)

    def encode(self, parameter: "Parameter", value: Any, out: Encoder) -> None:
        if not isinstance(value, bytes | list):
            raise ValueError("must be bytes, or a list of data parts")
        out.table([{"bytes": value.hex()}] if isinstance(value, bytes) else value)


TYPES = (OneRange(), Ranges(), Table())

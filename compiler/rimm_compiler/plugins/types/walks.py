"""Walks, fields of their elements, and types."""

import itertools

from rimm_compiler.plugins.template import DataPart, Encoder, Words
from rimm_compiler.plugins.types.base import Options, ParameterType, Slot, table_slot
from rimm_compiler.plugins.values import EmptyValue
from rimm_compiler.walks import Walk
from rimm_compiler.walks.encoding import field_words, walk_words
from rimm_compiler.walks.tables import field_from, walk_from
from rimm_dsl.words import MASK, Word

MAX_BYTES = 32 * 1024


def _data_parts(words: list[Word]) -> list[DataPart]:
    """Bytes for the constants, and words for what only a scan knows."""
    if 8 * len(words) > MAX_BYTES:
        raise ValueError(f"takes more than the limit of {MAX_BYTES // 1024} KiB to describe")
    parts: list[DataPart] = []
    for constant, group in itertools.groupby(words, lambda word: isinstance(word, int)):
        if constant:
            numbers = (word & MASK for word in group if isinstance(word, int))
            parts.append(b"".join(number.to_bytes(8, "little") for number in numbers))
        else:
            parts.append(Words(tuple(group)))
    return parts


class WalkType(ParameterType):
    name = "walk"
    doc = (
        "A walk; or an address or a list of them, as a walk of those objects. "
        "C gets a `rimm_table` for `rimm_walk_open`"
    )
    accepts = ("walk", "address", "integer", "list")
    libraries = ("walk",)

    def slots(self, parameter: Options) -> tuple[Slot, ...]:
        return (table_slot(8),)

    def encode(self, parameter: Options, value: object, out: Encoder) -> None:
        out.walk = value if isinstance(value, Walk) else walk_from(value)
        out.table(_data_parts(walk_words(out.walk)))


class FieldType(ParameterType):
    name = "field"
    doc = (
        "A field or a formula over the walk parameter before it, or a list of them. "
        "C gets a `rimm_table` for `rimm_walk_field`, `rimm_walk_take` and `rimm_walk_label`"
    )
    accepts = ("field", "formula", "type", "list", "integer", "size", "address", "boolean")
    options = ("whole",)
    libraries = ("walk",)

    def slots(self, parameter: Options) -> tuple[Slot, ...]:
        return (table_slot(16),)

    def encode(self, parameter: Options, value: object, out: Encoder) -> None:
        fields = [field_from(x, out.walk) for x in (value if isinstance(value, list) else [value])]
        if parameter.required and not fields:
            raise EmptyValue("must not be an empty list")
        out.table(_data_parts(field_words(fields)))


class TypeType(ParameterType):
    name = "type"
    doc = "A type of the kernel. C gets its size"
    accepts = ("type",)

    def slots(self, parameter: Options) -> tuple[Slot, ...]:
        return (Slot(width=4),)

    def encode(self, parameter: Options, value: object, out: Encoder) -> None:
        if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 1 << 32:
            raise ValueError("must be a type")
        out.number(value, 4)


TYPES = (WalkType(), FieldType(), TypeType())

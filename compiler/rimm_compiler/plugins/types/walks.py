"""Walks, fields of their elements, and types."""

from typing import TYPE_CHECKING, Any

from rimm_compiler.plugins.types.base import ParameterType, Slot, table_slot
from rimm_compiler.plugins.values import Encoder
from rimm_compiler.walks import Walk
from rimm_compiler.walks.encoding import data_parts, field_words, walk_words
from rimm_compiler.walks.tables import field_from, walk_from

if TYPE_CHECKING:
    from rimm_compiler.plugins.manifest import Parameter


class WalkType(ParameterType):
    name = "walk"
    doc = (
        "A walk; or an address or a list of them, as a walk of those objects. "
        "C gets a `rimm_table` for `rimm_walk_open`"
    )
    accepts = ("walk", "address", "integer", "list")
    libraries = ("walk",)

    def slots(self, parameter: "Parameter") -> tuple[Slot, ...]:
        return (table_slot(8),)

    def encode(self, parameter: "Parameter", value: Any, out: Encoder) -> None:
        walk = out.notes["walk"] = value if isinstance(value, Walk) else walk_from(value)
        out.table(data_parts(walk_words(walk)))


class FieldType(ParameterType):
    name = "field"
    doc = (
        "A field or a formula over the walk parameter before it, or a list of them. "
        "C gets a `rimm_table` for `rimm_walk_field`, `rimm_walk_take` and `rimm_walk_label`"
    )
    accepts = ("field", "formula", "type", "list", "integer", "size", "address", "boolean")
    libraries = ("walk",)

    def slots(self, parameter: "Parameter") -> tuple[Slot, ...]:
        return (table_slot(16),)

    def encode(self, parameter: "Parameter", value: Any, out: Encoder) -> None:
        walk = out.notes.get("walk", Walk())
        fields = [field_from(x, walk) for x in (value if isinstance(value, list) else [value])]
        if parameter.required and not fields:
            raise ValueError("must not be an empty list")
        out.table(data_parts(field_words(fields)))


class TypeType(ParameterType):
    name = "type"
    doc = "A type of the kernel. C gets its size"
    accepts = ("type",)

    def slots(self, parameter: "Parameter") -> tuple[Slot, ...]:
        return (Slot(width=4),)

    def encode(self, parameter: "Parameter", value: Any, out: Encoder) -> None:
        if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 1 << 32:
            raise ValueError("must be a type")
        out.number(value, 4)


TYPES = (WalkType(), FieldType(), TypeType())

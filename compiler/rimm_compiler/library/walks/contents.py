"""What kind of thing a field holds: a number, an address, text or other bytes."""

from dataclasses import replace

from rimm_compiler import plan
from rimm_compiler.lowering.layouts import FieldValue, Formula, PerElement
from rimm_compiler.walks.terms import MAX_TEXT
from rimm_dsl import values
from rimm_dsl.values import Value


def is_array(value: Value) -> bool:
    return isinstance(value, FieldValue) and value.type.kind == "array"


def is_number(field: FieldValue) -> bool:
    return field.type.kind in ("int", "enum", "pointer") and field.size <= 8


def is_call(value: Value, name: str) -> bool:
    return isinstance(value, Formula) and value.operator == name


def text_length(value: Value) -> int:
    """The most bytes of a `char` array or pointer, or of a call of `text`. Otherwise 0."""
    match value:
        case Formula(operator="text", operands=(_, values.Integer(word=int(length)))):
            return length
        case FieldValue(type=held) if held.target and held.target.name.endswith("char"):
            return held.count or MAX_TEXT
    return 0


def unwrapped(value: Value) -> Value:
    """The integer in a struct that holds nothing else, as `kuid_t` and `atomic_t` do."""
    if not isinstance(value, FieldValue):
        return value
    held = value.type
    while held.kind == "struct" and len(held.members) == 1 and not held.members[0].bit_size:
        held = held.members[0].type
    is_wrapped = held is not value.type and held.kind in ("int", "enum") and held.size == value.size
    return replace(value, type=held) if is_wrapped else value


def is_integer(value: Value) -> bool:
    """Whether it is surely no address."""
    if isinstance(value, FieldValue):
        return value.type.kind in ("int", "enum") and value.size < 8
    if isinstance(value, values.Range):
        return not value.of_addresses
    return isinstance(value, values.Integer | values.Size)


def form_of(value: Value) -> plan.ColumnForm:
    """Only plain `char` is text. An array of `u8`, such as a key, goes on after a zero."""
    if isinstance(value, FieldValue):
        if value.type.target and value.type.target.name == "char":
            return "text"
        if not is_number(value):
            return "bytes"
        return "address" if value.type.kind == "pointer" else "number"
    if is_call(value, "text"):
        return "text"
    if is_call(value, "place") or isinstance(value, values.Address):
        return "address"
    return "number" if isinstance(value, PerElement | values.Numeric) else "address"

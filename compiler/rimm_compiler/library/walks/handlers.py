"""The function pointers in a struct or an array."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from rimm_compiler.lowering.layouts import FieldValue, TypeValue
from rimm_compiler.target import Type
from rimm_dsl.source import Span
from rimm_dsl.values import Value

_NAME_BYTES = 32
_MAX_NESTING = 8


def is_compound(value: Value) -> bool:
    kinds = ("struct", "union", "array")
    return isinstance(value, TypeValue | FieldValue) and value.type.kind in kinds


@lru_cache(maxsize=4096)
def _holds_any(held: Type, depth: int) -> bool:
    if held.kind in ("pointer", "array") and (target := held.target):
        return _holds_any(target, depth) if held.kind == "array" else target.kind == "function"
    return depth < _MAX_NESTING and any(_holds_any(x.type, depth + 1) for x in held.members)


def handlers(
    value: Value, span: Span, passing_over: str | None = None, depth: int = 0
) -> Iterator[FieldValue]:
    """Every function pointer in a struct or an array, less those that share a union with data.

    So are those in a member whose type has the name `passing_over`.
    """
    assert isinstance(value, TypeValue | FieldValue)
    held = value.type
    if (depth and held.name == passing_over) or not _holds_any(held, depth):
        return
    if isinstance(value, FieldValue) and held.kind == "pointer":
        yield value
    elif held.kind == "array":
        for position in range(held.count):
            yield from handlers(value.index(position, span), span, passing_over, depth)
    else:
        parts = [
            (x, list(handlers(value.member(x.name, span), span, passing_over, depth + 1)))
            if _holds_any(x.type, depth + 1)
            else (x, [])
            for x in held.members
        ]
        data = [range(x.offset, x.offset + x.size) for x, found in parts if not found]
        taken = set()
        for member, found in ((member, found) for member, found in parts if found):
            if member.offset not in taken and not any(member.offset in other for other in data):
                taken.add(member.offset)
                # Which member of a union is in use is not known, so the union lends its name.
                name = value.text() if held.kind == "union" else None
                yield from (replace(field, path=name or field.path) for field in found)


def named_fields(fields: Iterable[Value | str]) -> bytes:
    """The table `names` of the primitive `pointers`. A string is its own name."""
    paths = (x.path.partition(".")[2] if isinstance(x, FieldValue) else x for x in fields)
    names = (x.encode() if isinstance(x, str) else b"" for x in paths)
    return b"".join(name[-_NAME_BYTES:].ljust(_NAME_BYTES, b"\0") for name in names)

"""The wire format's Python view, made from `inspector-core/wire.toml`."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rimm_compiler.paths import shipped
from rimm_compiler.toml_text import read_toml

_INTEGERS = {"u8": "B", "u16": "H", "u32": "I", "u64": "Q"}


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    """`u8` to `u64`, or a count of bytes."""

    @property
    def is_bytes(self) -> bool:
        return self.type not in _INTEGERS


class Layout:
    """A fixed run of fields."""

    def __init__(self, fields: list[str]) -> None:
        self.fields = [Field(*field.split()) for field in fields]
        codes = (_INTEGERS.get(field.type, f"{field.type}s") for field in self.fields)
        self._struct = struct.Struct("<" + "".join(codes))
        self.size = self._struct.size

    def pack(self, **values: int | bytes) -> bytes:
        """A field that is not given is zero."""
        ordered = [values.pop(field.name, b"" if field.is_bytes else 0) for field in self.fields]
        if values:
            raise KeyError(f"no such field: {', '.join(values)}")
        return self._struct.pack(*ordered)

    def unpack(self, content: bytes, offset: int = 0) -> dict[str, Any]:
        values = self._struct.unpack_from(content, offset)
        return {field.name: value for field, value in zip(self.fields, values, strict=True)}


_definition = read_toml(shipped("inspector-core") / "wire.toml", "Install rimmkit again.")

CONSTANTS: dict[str, int] = _definition["constants"]
LABELS: dict[str, bytes] = {name: text.encode() for name, text in _definition["labels"].items()}
ENUMS: dict[str, dict[str, int]] = _definition["enums"]
LAYOUTS = {name: Layout(fields) for name, fields in _definition["layouts"].items()}


def name_of(enum: str, value: int) -> str:
    """The name of a member of an enumeration, such as `unmapped` for status 3."""
    return next((name for name, known in ENUMS[enum].items() if known == value), str(value))


def reveal_mask(kinds: Iterable[str]) -> int:
    """The bits that stand for what a policy allows, or what a primitive declares."""
    return sum(ENUMS["reveal"][kind] for kind in set(kinds))

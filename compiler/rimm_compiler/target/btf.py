"""Types, from the BPF Type Format data in a kernel or module."""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rimm_compiler.target.elf import Array, c_string
from rimm_compiler.target.symbols import closest, did_you_mean
from rimm_dsl.errors import ErrorKind, RimmError

INT, POINTER, ARRAY, STRUCT, UNION, ENUM, FORWARD, TYPEDEF = range(1, 9)
VOLATILE, CONST, RESTRICT, FUNCTION, PROTOTYPE, VARIABLE, SECTION, FLOAT = range(9, 17)
DECLARATION_TAG, TYPE_TAG, ENUM64, LOCATION, LOCATION_LIST, LOCATION_SECTION = range(17, 23)
MAGIC = b"\x9f\xeb\x01"
_KINDS = {
    INT: "int",
    POINTER: "pointer",
    ARRAY: "array",
    STRUCT: "struct",
    UNION: "union",
    ENUM: "enum",
    ENUM64: "enum",
    FORWARD: "forward",
    PROTOTYPE: "function",
    FLOAT: "float",
}
# Typedefs, qualifiers, functions, variables and tags all stand for the type that they refer to.
_TRANSPARENT = {TYPEDEF, VOLATILE, CONST, RESTRICT, FUNCTION, VARIABLE, TYPE_TAG}
# How many words follow a type's first three: always, and for each of its members.
_WORDS = dict.fromkeys(range(1, LOCATION_SECTION + 1), (0, 0)) | {
    INT: (1, 0),
    ARRAY: (3, 0),
    STRUCT: (0, 3),
    UNION: (0, 3),
    ENUM: (0, 2),
    PROTOTYPE: (0, 2),
    VARIABLE: (1, 0),
    SECTION: (0, 3),
    DECLARATION_TAG: (1, 0),
    ENUM64: (0, 3),
    LOCATION: (1, 1),
    LOCATION_LIST: (0, 1),
    LOCATION_SECTION: (0, 3),
}
# Older formats give a kind 5 bits and a count of members 16, and keep the others zero.
_KIND, _MEMBERS = 0x7F, 0xFFFFFF
_STEP = re.compile(r"\.(\w+)|\[(0[xX][0-9a-fA-F]+|\d+)\]")
_MAX_DEPTH = 64
_MAX_ANONYMOUS = 256


def _damaged(reason: str) -> RimmError:
    cause = f"the BTF type data is damaged: {reason}"
    return RimmError(cause, "Copy or download the file again.", ErrorKind.DAMAGED)


def _split(data: bytes) -> tuple[Array, bytes]:
    if len(data) < 24 or data[:3] != MAGIC:
        raise _damaged("it has no version 1 header")
    header, types, types_length, strings, strings_length = struct.unpack_from("<5I", data, 4)
    if header + max(types + types_length, strings + strings_length) > len(data):
        raise _damaged("it ends early")
    words = np.frombuffer(data, "<u4", types_length // 4, header + types)
    return words, data[header + strings : header + strings + strings_length]


def is_split(data: bytes) -> bool:
    """Whether it continues other BTF, whose strings start with the empty one."""
    return _split(data)[1][:1] != b"\0"


def _stated_words(data: bytes) -> dict[int, tuple[int, int]]:
    """Newer BTF states the size of each kind, so that a reader can pass over those it lacks."""
    (header,) = struct.unpack_from("<I", data, 4)
    start, length = struct.unpack_from("<II", data, 24) if 32 <= header <= len(data) else (0, 0)
    table = data[header + start :][: min(length, 4 * (_KIND + 1))]
    sizes = zip(table[0::4], table[1::4], strict=False)
    return {kind: (fixed // 4, each // 4) for kind, (fixed, each) in enumerate(sizes) if kind}


def index_types(data: bytes) -> Array:
    """The word at which each type starts."""
    words, starts, position = _split(data)[0].tolist(), [], 0
    sizes = _stated_words(data) | _WORDS
    while position + 3 <= len(words):
        starts.append(position)
        info = words[position + 1]
        if (kind := info >> 24 & _KIND) not in sizes:
            raise RimmError(
                f"the BTF type data is damaged, or of a newer format: type {len(starts)} is of "
                f"the unknown kind {kind}",
                "Copy or download the file again. If it is whole, update rimmkit.",
                ErrorKind.UNSUPPORTED,
            )
        fixed, each = sizes[kind]
        position += 3 + fixed + each * (info & _MEMBERS)
    if position != len(words):
        raise _damaged("its last type is incomplete")
    return np.array(starts, np.uint32)


@dataclass(frozen=True)
class Field:
    """A bitfield is `bit_size` bits from `bit_offset` of the `size` bytes at `offset`."""

    name: str
    offset: int
    size: int
    type: "Type"
    bit_offset: int = 0
    bit_size: int = 0


@dataclass(frozen=True)
class Type:
    """A type with its typedefs and qualifiers resolved."""

    _types: "Types"
    id: int

    @cached_property
    def _words(self) -> list[int]:
        return self._types.record(self.id)

    @property
    def name(self) -> str:
        return self._types.string(self._words[0])

    @property
    def kind(self) -> str:
        return _KINDS.get(self._words[1] >> 24 & _KIND, "void")

    @property
    def size(self) -> int:
        if self.kind == "array":
            chain = self._chain(("array",))
            return math.prod(link.count for link in chain[:-1]) * chain[-1].size
        return {"pointer": 8, "void": 0, "forward": 0, "function": 0}.get(self.kind, self._words[2])

    def _chain(self, kinds: tuple[str, ...]) -> list["Type"]:
        """This type and its targets, as far as the first that is of none of these kinds."""
        chain = [self]
        while chain[-1].kind in kinds and (target := chain[-1].target):
            chain.append(target)
            if len(chain) > _MAX_DEPTH:
                raise _damaged(f"type {self.id} is made of itself")
        return chain

    @property
    def signed(self) -> bool:
        if self.kind == "int":
            return bool(self._words[3] >> 24 & 1)
        return self.kind == "enum" and bool(self._words[1] >> 31)

    @property
    def target(self) -> "Type | None":
        """What a pointer points to, or an array's element."""
        if self.kind not in ("pointer", "array"):
            return None
        found = self._types.resolve(self._words[2 if self.kind == "pointer" else 3])
        return (found.kind == "forward" and self._types.find(found.name)) or found

    @property
    def count(self) -> int:
        return self._words[5] if self.kind == "array" else 0

    @cached_property
    def members(self) -> tuple[Field, ...]:
        """Those of anonymous structs and unions stand among their parent's, as in C."""
        return tuple(self._members(0, [])) if self.kind in ("struct", "union") else ()

    def _members(self, origin: int, opened: list[int]) -> Iterator[Field]:
        words = self._words
        opened.append(self.id)
        if len(opened) > _MAX_ANONYMOUS:
            raise _damaged(f"type {self.id} is made of itself")
        for name, id_, place in zip(words[3::3], words[4::3], words[5::3], strict=True):
            member = self._types.resolve(id_)
            bits, width = (place & 0xFFFFFF, place >> 24) if words[1] >> 31 else (place, 0)
            if member.kind == "int" and not width and member._words[3] & 0xFF < 8 * member.size:
                bits, width = bits + (member._words[3] >> 16 & 0xFF), member._words[3] & 0xFF
            label, size = self._types.string(name), member.size
            if not label:
                if member.kind in ("struct", "union"):
                    yield from member._members(origin + bits // 8, opened)
            elif not (width and size):
                yield Field(label, origin + bits // 8, size, member)
            else:
                offset = bits // (8 * size) * size
                if bits + width > 8 * (offset + size):  # packed, and across two units
                    offset, size = bits // 8, (bits % 8 + width + 7) // 8
                yield Field(label, origin + offset, size, member, bits - 8 * offset, width)

    def member(self, name: str) -> Field | None:
        return next((member for member in self.members if member.name == name), None)

    @cached_property
    def enumerators(self) -> dict[str, int]:
        if self.kind != "enum":
            return {}
        step, found = _WORDS[self._words[1] >> 24 & _KIND][1], {}
        for start in range(3, len(self._words), step):
            raw = struct.pack(f"<{step - 1}I", *self._words[start + 1 : start + step])
            name = self._types.string(self._words[start])
            found[name] = int.from_bytes(raw, "little", signed=self.signed)
        return found

    def __str__(self) -> str:
        self._chain(("array", "pointer"))
        match self.kind:
            case "pointer":
                return f"{self.target} *".replace("* *", "**")
            case "array":
                element, bracket, inner = str(self.target).partition("[")
                return f"{element}[{self.count}]{bracket}{inner}"
            case "struct" | "union" | "enum":
                return f"{self.kind} {self.name or '{...}'}"
            case "forward":
                return f"struct {self.name}"
        return self.name or self.kind

    def __repr__(self) -> str:
        return f"<{self}>"


class Types:
    """A module's BTF continues the numbering and the strings of its kernel's, `base`."""

    def __init__(self, data: bytes, index: Array | None = None, base: "Types | None" = None):
        self._words, self._strings = _split(data)
        self._starts = index_types(data) if index is None else index
        self._base = base
        self._first: int = len(base._starts) + 1 if base else 1
        self._first_string: int = len(base._strings) if base else 0
        self._resolved: dict[int, Type] = {}

    def string(self, offset: int) -> str:
        if self._base and offset < self._first_string:
            return self._base.string(offset)
        return c_string(self._strings, offset - self._first_string)

    def record(self, id_: int) -> list[int]:
        if id_ < self._first:
            return self._base.record(id_) if self._base else [0, 0, 0]
        if id_ - self._first >= len(self._starts):
            raise _damaged(f"there is no type {id_}")
        start, *end = self._starts[id_ - self._first :][:2].tolist()
        return list(self._words[start : end[0] if end else None].tolist())

    def resolve(self, id_: int) -> Type:
        for _ in range(_MAX_DEPTH):
            if self._base and id_ < self._first:
                return self._base.resolve(id_)
            if id_ in self._resolved:
                return self._resolved[id_]
            words = self.record(id_)
            if words[1] >> 24 & _KIND not in _TRANSPARENT:
                return self._resolved.setdefault(id_, Type(self, id_))
            id_ = words[2]
        raise _damaged("a typedef refers to itself")

    def _of_kind(self, *kinds: int) -> Iterator[tuple[str, int]]:
        chosen = np.flatnonzero(np.isin(self._words[self._starts + 1] >> 24 & _KIND, kinds))
        names = self._words[self._starts[chosen]].tolist()
        return zip(map(self.string, names), (chosen + self._first).tolist(), strict=True)

    @cached_property
    def _named(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for kinds in ((STRUCT, UNION), (TYPEDEF, INT, FLOAT), (ENUM, ENUM64)):
            for name, id_ in self._of_kind(*kinds):
                found.setdefault(name, id_)
        found.pop("", None)
        return found

    @cached_property
    def _enumerators(self) -> dict[str, int]:
        enums = (self.resolve(id_) for _, id_ in self._of_kind(ENUM, ENUM64))
        return {name: value for enum in enums for name, value in enum.enumerators.items()}

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def names(self) -> list[str]:
        return [*self._named, *(self._base.names() if self._base else ())]

    def function_names(self) -> list[str]:
        return [name for name, _ in self._of_kind(FUNCTION)]

    def suggest(self, name: str, limit: int = 3) -> list[str]:
        return closest(name, self.names(), limit)

    def find(self, name: str) -> Type | None:
        if id_ := self._named.get(re.sub(r"^(struct|union|enum)\s+", "", name)):
            return self.resolve(id_)
        return self._base.find(name) if self._base else None

    def variable(self, name: str) -> Type | None:
        """The type of a variable. Most kernels describe only their per-CPU ones."""
        return next(
            (self.resolve(i) for known, i in self._of_kind(VARIABLE) if known == name), None
        )

    def enum_value(self, name: str) -> int | None:
        if name in self._enumerators or not self._base:
            return self._enumerators.get(name)
        return self._base.enum_value(name)

    def field(self, path: str) -> Field:
        """What a path such as `module.mem[0].base` names, with its offset from the start."""
        root = re.split(r"[.\[]", path)[0]
        if not (outer := self.find(root)):
            cure = did_you_mean(self.suggest(root)) or "`rimm target` looks up a kernel's types."
            raise RimmError(f"there is no type {root}", cure, ErrorKind.NOT_FOUND)
        found, position = Field(root, 0, outer.size, outer), len(root)
        while position < len(path):
            if not (step := _STEP.match(path, position)):
                raise RimmError(f"{path} is not a field", "Write it as in module.mem[0].base.")
            inner = _step(found.type, path[:position], step)
            found, position = replace(inner, offset=found.offset + inner.offset), step.end()
        return found

    def has(self, path: str) -> bool:
        try:
            self.field(path)
        except RimmError:
            return False
        return True

    def sizeof(self, path: str) -> int:
        return self.field(path).size

    def offsetof(self, path: str) -> int:
        return self.field(path).offset


def _step(outer: Type, where: str, step: re.Match[str]) -> Field:
    if step[1]:
        if member := outer.member(step[1]):
            return member
        cure = did_you_mean(closest(step[1], (member.name for member in outer.members)))
        if outer.kind == "pointer":
            cure = f"{where} is a pointer, and an offset cannot follow one."
        cure = cure or f"`rimm target --kernel IMAGE '{where}'` shows the fields that it has."
        raise RimmError(f"{outer} has no field {step[1]}", cure, ErrorKind.NOT_FOUND)
    index, element = int(step[2], 16 if step[2][:2] in ("0x", "0X") else 10), outer.target
    if outer.kind != "array" or not element:
        raise RimmError(f"{where} is {outer}, not an array", f"Remove {step[0]}.")
    if index >= outer.count > 0:
        cure = f"The last is [{outer.count - 1}]."
        raise RimmError(f"{where} has {outer.count} elements", cure, ErrorKind.NOT_FOUND)
    return Field(
        f"{where.rpartition('.')[2]}{step[0]}", index * element.size, element.size, element
    )

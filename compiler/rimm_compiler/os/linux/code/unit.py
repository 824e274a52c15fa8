"""A unit of code, the kernel's or a module's, in the one shape that the site readers need."""

from abc import ABC, abstractmethod

import numpy as np

from rimm_compiler.os.linux.code.forms import Form, Hole, NotUnderstood, Rule, Space
from rimm_compiler.target import Target
from rimm_compiler.target.elf import Array

# A value that depends on where things were loaded. It is filled in like a hole of `Rule.AT`.
FIXUP = np.dtype(
    [("at", "<i8"), ("width", "u1"), ("relative", "?"), ("space", "<u2"), ("offset", "<i8")]
)
_BOUNDED_BY_SYMBOLS = {
    "__mcount_loc": "mcount_loc",
    "__jump_table": "__jump_table",
    ".static_call_sites": "static_call_sites",
}
# Entries are aligned, so the last one may end after its fields, which take this many bytes.
_FIELD_BYTES = {".parainstructions": 10}


def fixups(
    at: Array, width: int | Array, relative: bool | Array, space: int | Array, offset: Array
) -> Array:
    rows = np.empty(len(at), FIXUP)
    for name, column in zip(FIXUP.names or (), (at, width, relative, space, offset), strict=True):
        rows[name] = column
    return rows


def load(data: Array, at: Array, width: int) -> Array:
    """The signed integers of `width` bytes at each offset."""
    return data[at[:, None] + np.arange(width)].view(f"<i{width}")[:, 0].astype(np.int64)


def among(values: Array, ordered: Array) -> Array:
    found: Array = np.searchsorted(ordered, values) < np.searchsorted(ordered, values, "right")
    return found


class Unit(ABC):
    """Offsets count from the start of `space`. Code that stays in memory ends at `text_end`."""

    def __init__(self, space: int, content: Array, text_end: int, moved: Array) -> None:
        self.space = space
        self.content = content
        self.text_end = text_end
        self.fixups = moved[np.argsort(moved["at"], kind="stable")]
        self.fixups_at = np.ascontiguousarray(self.fixups["at"])
        self.functions: dict[int, str] = {}
        self.trampolines: list[int] = []

    @abstractmethod
    def table(self, name: str) -> bytes:
        """A site table, by the name of its section in a module. Empty if there is none."""

    @abstractmethod
    def pointers(self, name: str, stride: int, field: int, relative: bool) -> tuple[Array, Array]:
        """The space and offset that one field of each entry points to."""

    def entries(self, name: str, stride: int) -> Array:
        table = np.frombuffer(self.table(name), np.uint8)
        if len(table) % stride >= _FIELD_BYTES.get(name, stride):
            table = np.pad(table, (0, -len(table) % stride))
        if len(table) % stride:
            raise NotUnderstood(f"the site table {name} is not made of {stride}-byte entries")
        return table.reshape(-1, stride)

    def places(self, name: str, stride: int, relative: bool = True) -> tuple[Array, Array]:
        """The sites that a table lists in this unit, and the entry that lists each."""
        space, offset = self.pointers(name, stride, 0, relative)
        rows = np.flatnonzero((space == self.space) & (offset >= 0) & (offset < len(self.content)))
        return offset[rows], rows

    def destinations(self, at: Array) -> tuple[Array, Array]:
        """The space and offset that the 32-bit displacement at each offset leads to."""
        space, offset = np.full(len(at), self.space), at + 4 + load(self.content, at, 4)
        moved = among(at, self.fixups_at)
        rows = self.fixups[np.searchsorted(self.fixups_at, at[moved])]
        space[moved], offset[moved] = rows["space"], rows["offset"]
        return space, offset

    def form(self, start: int, length: int) -> Form:
        """The unit's own bytes there, with a hole for each fixup."""
        code, holes = bytearray(self.content[start : start + length]), []
        low, high = self.fixups_at.searchsorted((start, start + length))
        for at, width, relative, space, offset in self.fixups[low:high].tolist():
            code[at - start : at - start + width] = bytes(width)
            holes.append(Hole(at - start, width, relative, Rule.AT, space, offset))
        if len(code) != length:
            raise NotUnderstood(f"the site at offset {start:#x} ends inside a relocated value")
        return Form(bytes(code), tuple(holes))


class KernelUnit(Unit):
    def __init__(self, target: Target) -> None:
        self._target = target
        content = np.frombuffer(target.read(target.link_base, target.size), np.uint8)
        base = target.link_base - (1 << 64)
        add32, subtract32, add64 = (
            offsets[offsets < len(content) - 8].astype(np.int64)
            for offsets in vars(target.relocations).values()
        )
        unmoved = load(content, subtract32, 4) + subtract32 + 4 + base
        moved = [
            fixups(add32, 4, False, Space.KERNEL, load(content, add32, 4) - base),
            fixups(subtract32, 4, True, Space.ABSOLUTE, unmoved),
            fixups(add64, 8, False, Space.KERNEL, load(content, add64, 8) - base),
        ]
        text_end = target.symbols.address("_etext") - target.link_base
        super().__init__(Space.KERNEL, content, text_end, np.concatenate(moved))
        symbols = target.symbols
        offsets = (symbols.addresses - np.uint64(target.link_base)).tolist()
        for offset, kind, name in zip(
            offsets, symbols.rows["kind"], symbols.row_names, strict=True
        ):
            if offset < text_end and kind in b"tTwW":
                note_function(self, offset, name)

    def _span(self, name: str) -> tuple[int, int]:
        symbols = self._target.symbols
        if (label := _BOUNDED_BY_SYMBOLS.get(name)) and (start := symbols.get(f"__start_{label}")):
            return start.address, symbols.address(f"__stop_{label}") - start.address
        section = self._target.section(name)
        return (section.address, section.size) if section else (self._target.link_base, 0)

    def table(self, name: str) -> bytes:
        return self._target.read(*self._span(name))

    def pointers(self, name: str, stride: int, field: int, relative: bool) -> tuple[Array, Array]:
        first = self._span(name)[0] - self._target.link_base + field
        at = first + stride * np.arange(len(self.entries(name, stride)))
        stored = load(self.content, at, 4 if relative else 8)
        offset = at + stored if relative else stored - (self._target.link_base - (1 << 64))
        # Tables are padded with zeros.
        return np.where(stored == 0, Space.FREED, Space.KERNEL), offset


def note_function(unit: Unit, offset: int, name: str) -> None:
    if not name.startswith(("__pfx_", "__cfi_")):
        unit.functions.setdefault(offset, name)
    if name.startswith("__SCT__"):
        unit.trampolines.append(offset)

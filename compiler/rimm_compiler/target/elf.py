"""The tables of an x86-64 ELF file, as arrays.

A kernel has 200,000 symbols and its modules have millions of relocations, so the tables are
viewed in place and never parsed entry by entry.
"""

import mmap
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rimm_dsl.errors import ErrorKind, RimmError

Bytes = bytes | mmap.mmap
Array = NDArray[Any]

MAGIC = b"\x7fELF"
WRITE, ALLOC, EXECUTE = 1, 2, 4
SYMTAB, RELA, NOBITS = 2, 4, 8
UNDEFINED, ABSOLUTE = 0, 0xFFF1
_X86_64 = 62
_MACHINES = {
    3: "32-bit x86",
    8: "MIPS",
    20: "PowerPC",
    21: "PowerPC",
    22: "s390",
    40: "32-bit Arm",
    183: "arm64",
    243: "RISC-V",
    258: "LoongArch",
}
_SYMBOL = np.dtype(
    [
        ("name", "<u4"),
        ("info", "u1"),
        ("other", "u1"),
        ("section", "<u2"),
        ("value", "<u8"),
        ("size", "<u8"),
    ]
)
_RELOCATION = np.dtype([("offset", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])


def other_architecture(what: str, architecture: str) -> RimmError:
    return RimmError(
        f"{what} is built for {architecture}",
        "System Management Mode is part of x86: give an x86-64 (amd64) kernel.",
        ErrorKind.UNSUPPORTED,
    )


def truncated(what: str, has: int, needs: int) -> RimmError:
    return RimmError(
        f"{what} is truncated: it has {has:,} bytes and its headers need {needs:,}",
        "Copy or download the file again.",
        ErrorKind.DAMAGED,
    )


def c_string(data: Bytes, offset: int) -> str:
    return data[offset : data.find(b"\0", offset)].decode("utf-8", "replace")


class ElfSection(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    align: int


class Segment(NamedTuple):
    offset: int
    address: int
    physical: int
    file_size: int
    size: int


class Elf:
    """`end` is where the file's own content stops, as a bzImage appends relocations there."""

    def __init__(self, data: Bytes, what: str) -> None:
        if data[:4] != MAGIC:
            cause = f"{what} is not an ELF file"
            raise RimmError(cause, "Copy or download the file again.", ErrorKind.DAMAGED)
        if len(data) < 64:
            raise truncated(what, len(data), 64)
        machine = int.from_bytes(data[18:20], "big" if data[5] == 2 else "little")
        if machine != _X86_64 or data[4] != 2:
            raise other_architecture(what, _MACHINES.get(machine, f"ELF machine {machine}"))
        self.data = data
        segments, sections = struct.unpack_from("<QQ", data, 32)
        segment_count, _, section_count, names_index = struct.unpack_from("<4H", data, 56)
        self.end: int = max(segments + 56 * segment_count, sections + 64 * section_count)
        if self.end > len(data):
            raise truncated(what, len(data), self.end)
        rows = list(
            struct.iter_unpack("<IIQQQQIIQ8x", data[sections : sections + 64 * section_count])
        )
        self.segments = [
            Segment(*row[1:])
            for row in struct.iter_unpack(
                "<I4xQQQQQ8x", data[segments : segments + 56 * segment_count]
            )
            if row[0] == 1
        ]
        ends = [row[4] + row[5] for row in rows if row[1] != NOBITS]
        self.end = max([self.end, *ends, *(s.offset + s.file_size for s in self.segments)])
        if self.end > len(data):
            raise truncated(what, len(data), self.end)
        names = rows[names_index][4] if names_index < len(rows) else 0
        self.sections = [ElfSection(c_string(data, names + row[0]), *row[1:]) for row in rows]

    def section(self, name: str) -> ElfSection | None:
        return next((section for section in self.sections if section.name == name), None)

    def content(self, section: ElfSection) -> bytes:
        if section.type == NOBITS:
            return bytes(section.size)
        return self.data[section.offset : section.offset + section.size]

    def symbols(self) -> tuple[Array, bytes]:
        """The symbol table and its strings. Both are empty in a stripped file."""
        for section in self.sections:
            if section.type == SYMTAB and section.link < len(self.sections):
                return self._table(section, _SYMBOL), self.content(self.sections[section.link])
        return np.empty(0, _SYMBOL), b""

    def relocations(self) -> dict[int, Array]:
        """The relocations of each section, by its index. In a live patch they come in parts."""
        found: dict[int, Array] = {}
        for section in (s for s in self.sections if s.type == RELA):
            table, earlier = self._table(section, _RELOCATION), found.get(section.info)
            found[section.info] = table if earlier is None else np.concatenate([earlier, table])
        return found

    def _table(self, section: ElfSection, row: np.dtype[Any]) -> Array:
        return np.frombuffer(self.data, row, section.size // row.itemsize, section.offset)

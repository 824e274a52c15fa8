"""One picture of a kernel's memory at its link address, and how an ELF file gives it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rimm_compiler.target import elf
from rimm_compiler.target.compression import MAX_DECOMPRESSED
from rimm_compiler.target.elf import Array, Elf
from rimm_dsl.errors import ErrorKind, RimmError

FORMS = (
    "Give a bzImage (vmlinuz), a vmlinux, a UKI, a kernel package or an unpacked root, "
    "or Xen's ELF, EFI or map file."
)


@dataclass(frozen=True)
class Section:
    """`writable` is the file's flag; `Target.is_writable` knows what the kernel protects."""

    name: str
    address: int
    size: int
    writable: bool
    executable: bool

    @property
    def end(self) -> int:
        return self.address + self.size


def no_offsets() -> Array:
    return np.empty(0, np.uint32)


@dataclass
class Relocations:
    """Offsets from the link base of the values that move with the kernel."""

    add32: Array = field(default_factory=no_offsets)
    subtract32: Array = field(default_factory=no_offsets)
    add64: Array = field(default_factory=no_offsets)


@dataclass
class Image:
    link_base: int
    memory: bytearray
    sections: list[Section]
    relocations: Relocations = field(default_factory=Relocations)
    elf: Elf | None = None
    align: int = 2 << 20

    def __post_init__(self) -> None:
        ends = [self.link_base + len(self.memory), *(section.end for section in self.sections)]
        if max(ends) >> 64 or len(self.sections) >> 15:
            raise RimmError(
                "the image is damaged: its sections do not fit the address space",
                "Copy or download the file again.",
                ErrorKind.DAMAGED,
            )

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def content(self, name: str) -> bytes:
        """The bytes of a section; none if there is no such section."""
        if not (section := self.section(name)):
            return b""
        start = section.address - self.link_base
        return bytes(self.memory[start : start + section.size])


def allocate(size: int, what: str) -> bytearray:
    if not 0 < size <= MAX_DECOMPRESSED:
        kind = ErrorKind.LIMIT if size > 0 else ErrorKind.INVALID
        raise RimmError(f"{what} loads more than the limit of 512 MiB, or nothing", FORMS, kind)
    return bytearray(size)


def image_of_elf(
    file: Elf, what: str, relocations: Callable[[Elf, int], Relocations] | None = None
) -> Image:
    """`relocations` reads them from elsewhere than the file's own relocation sections."""
    if not file.segments or file.segments[0].address < 1 << 63:
        raise RimmError(f"{what} is an ELF file, but not a kernel", FORMS)
    first = file.segments[0]
    # Physical addresses give the layout: per-CPU data may be linked at 0.
    loaded = [s for s in file.segments if s.physical >= first.physical]
    memory = allocate(max(s.physical + s.file_size for s in loaded) - first.physical, what)
    view = memoryview(file.data)
    for segment in loaded:
        start = segment.physical - first.physical
        memory[start : start + segment.file_size] = view[segment.offset :][: segment.file_size]
    sections = [
        Section(s.name, s.address, s.size, bool(s.flags & elf.WRITE), bool(s.flags & elf.EXECUTE))
        for s in file.sections
        if s.flags & elf.ALLOC and s.size
    ]
    read = relocations or _emitted_relocations
    return Image(first.address, memory, sections, read(file, first.address), file)


def _emitted_relocations(file: Elf, link_base: int) -> Relocations:
    """From the relocation sections that a relocatable build keeps in its ELF file."""
    symbols, _ = file.symbols()
    found: tuple[list[Array], ...] = ([no_offsets()], [no_offsets()], [no_offsets()])
    for index, table in file.relocations().items():
        if index >= len(file.sections) or not file.sections[index].flags & elf.ALLOC:
            continue
        table = table[(table["offset"] >= link_base) & (table["symbol"] < len(symbols))]
        symbol = symbols[table["symbol"]]
        moves = symbol["value"] >= link_base
        stays = ~moves & (symbol["section"] != elf.UNDEFINED)
        offsets = (table["offset"] - np.uint64(link_base)).astype(np.uint32)
        found[0].append(offsets[moves & np.isin(table["type"], (10, 11))])
        found[1].append(offsets[stays & np.isin(table["type"], (2, 4))])
        found[2].append(offsets[moves & (table["type"] == 1)])
    return Relocations(*(np.sort(np.concatenate(parts)) for parts in found))

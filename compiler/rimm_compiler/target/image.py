"""Kernel files of every form, turned into one picture of memory at the link address."""

import re
import struct
from dataclasses import dataclass, field

import numpy as np

from rimm_compiler.target import elf
from rimm_compiler.target.compression import MAX_DECOMPRESSED, decompress
from rimm_compiler.target.elf import Array, Bytes, Elf, other_architecture, truncated
from rimm_dsl.errors import RimmError

FORMS = "Give a bzImage (vmlinuz), a vmlinux, a kernel .deb, or Xen's ELF, EFI or map file."
_PE_MACHINES = {0x14C: "32-bit x86", 0xAA64: "arm64", 0x5064: "RISC-V", 0x6264: "LoongArch"}
_RAW_IMAGES = {b"ARMd": "arm64", b"RSC\x05": "RISC-V"}
_BANNER = re.compile(rb"Linux version (\d+\.\d+[!-~]*) [ -~]*\n")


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


def _none() -> Array:
    return np.empty(0, np.uint32)


@dataclass
class Relocations:
    """Offsets from the link base of the values that move with the kernel."""

    add32: Array = field(default_factory=_none)
    subtract32: Array = field(default_factory=_none)
    add64: Array = field(default_factory=_none)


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
            )

    def banners(self) -> list[re.Match[bytes]]:
        return list(_BANNER.finditer(self.memory))


def is_bzimage(data: Bytes) -> bool:
    return data[0x202:0x206] == b"HdrS" and len(data) >= 0x250


def read_image(data: Bytes, what: str) -> Image:
    if is_bzimage(data):
        image = _from_elf(
            Elf(decompress(bzimage_payload(data, what), what), what), what, appended=True
        )
        image.align = max(struct.unpack_from("<I", data, 0x230)[0], 4096)
        return image
    if data[:4] != elf.MAGIC:
        data = decompress(data, what)
        if is_bzimage(data):
            return read_image(data, what)
    if architecture := _RAW_IMAGES.get(data[0x38:0x3C]):
        raise other_architecture(what, architecture)
    if data[:5] == elf.MAGIC + b"\x01" and data.find(b"(XEN) ") >= 0:
        raise RimmError(
            f"{what} is Xen in its 32-bit boot wrapper, which has no symbols or link addresses",
            "Give the same build's xen-syms, or its xen.efi with --symbols xen.efi.map.",
        )
    if data[:4] == elf.MAGIC:
        return _from_elf(Elf(data, what), what, appended=False)
    if data[:2] == b"MZ":
        try:
            return _from_pe(data, what)
        except struct.error as error:
            raise truncated(what, len(data), 4096) from error
    raise RimmError(f"{what} is not a kernel image", FORMS)


def bzimage_payload(data: Bytes, what: str) -> bytes:
    (version,) = struct.unpack_from("<H", data, 0x206)
    if version < 0x20C:
        raise RimmError(f"{what} predates boot protocol 2.12", "Give Linux 5.4 or later.")
    if not data[0x236] & 1:
        raise other_architecture(what, "32-bit x86")
    offset, length = struct.unpack_from("<II", data, 0x248)
    start = ((data[0x1F1] or 4) + 1) * 512 + offset
    if start + length > len(data):
        raise truncated(what, len(data), start + length)
    return data[start : start + length]


def _allocate(size: int, what: str) -> bytearray:
    if not 0 < size <= MAX_DECOMPRESSED:
        raise RimmError(f"{what} loads more than the limit of 512 MiB, or nothing", FORMS)
    return bytearray(size)


def _from_elf(file: Elf, what: str, appended: bool) -> Image:
    if not file.segments or file.segments[0].address < 1 << 63:
        raise RimmError(f"{what} is an ELF file, but not a kernel", FORMS)
    first = file.segments[0]
    # Physical addresses give the layout: per-CPU data may be linked at 0.
    loaded = [s for s in file.segments if s.physical >= first.physical]
    memory = _allocate(max(s.physical + s.file_size for s in loaded) - first.physical, what)
    view = memoryview(file.data)
    for segment in loaded:
        start = segment.physical - first.physical
        memory[start : start + segment.file_size] = view[segment.offset :][: segment.file_size]
    sections = [
        Section(s.name, s.address, s.size, bool(s.flags & elf.WRITE), bool(s.flags & elf.EXECUTE))
        for s in file.sections
        if s.flags & elf.ALLOC and s.size
    ]
    read = _appended_relocations if appended else _emitted_relocations
    return Image(first.address, memory, sections, read(file, first.address), file)


def _appended_relocations(file: Elf, link_base: int) -> Relocations:
    """Zero-led lists: 64-bit, inverse 32-bit (only with zero-based per-CPU data), 32-bit."""
    words = np.frombuffer(file.data, "<u4", (len(file.data) - file.end) // 4, file.end)
    lists = [
        np.sort(part[1:] - np.uint32(link_base & 0xFFFFFFFF))
        for part in np.split(words, np.flatnonzero(words == 0))[1:]
    ]
    if len(lists) not in (2, 3):
        return Relocations()
    return Relocations(lists[-1], lists[1] if len(lists) == 3 else _none(), lists[0])


def _emitted_relocations(file: Elf, link_base: int) -> Relocations:
    """The same lists, from the relocation sections that a KASLR build keeps in vmlinux."""
    symbols, _ = file.symbols()
    found: tuple[list[Array], ...] = ([_none()], [_none()], [_none()])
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


def _from_pe(data: Bytes, what: str) -> Image:
    """xen.efi."""
    (header,) = struct.unpack_from("<I", data, 0x3C)
    signature, machine, count, optional = struct.unpack_from("<4sHH12xH", data, header)
    if signature != b"PE\0\0":
        raise RimmError(f"{what} is not a kernel image", FORMS)
    if machine != 0x8664:
        raise other_architecture(what, _PE_MACHINES.get(machine, f"PE machine {machine:#x}"))
    (image_base,) = struct.unpack_from("<Q", data, header + 48)
    if image_base < 1 << 63:
        raise RimmError(f"{what} is an EFI program, but not a kernel", FORMS)
    sections, contents = [], []
    for index in range(count):
        name, size, address, stored, offset, flags = struct.unpack_from(
            "<8sIIII12xI", data, header + 24 + optional + 40 * index
        )
        if offset + stored > len(data):
            raise truncated(what, len(data), offset + stored)
        if name.startswith((b"/", b".debug", b".reloc")):
            continue
        label = name.rstrip(b"\0").decode("ascii", "replace")
        writable, executable = bool(flags >> 31), bool(flags >> 29 & 1)
        sections.append(Section(label, image_base + address, size, writable, executable))
        contents.append(data[offset : offset + min(size, stored)])
    link_base = min((section.address for section in sections), default=0)
    memory = _allocate(max((section.end for section in sections), default=0) - link_base, what)
    for section, content in zip(sections, contents, strict=True):
        start = section.address - link_base
        memory[start : start + len(content)] = content
    return Image(link_base, memory, sections)

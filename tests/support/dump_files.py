"""Rewrites an ELF core of QEMU's as other dumps. Pages of zeros take no room on the disk."""

import struct
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

CHUNK = 1 << 16


class Range(NamedTuple):
    """With no `offset` in the core, it is all zeros."""

    start: int
    length: int
    offset: int | None = None


def read_core(core):
    """Its notes, and its ranges."""
    with core.open("rb") as file:
        elf = ELFFile(file)
        notes = b"".join(segment.data() for segment in elf.iter_segments("PT_NOTE"))
        loads = elf.iter_segments("PT_LOAD")
        return notes, [Range(x["p_paddr"], x["p_filesz"], x["p_offset"]) for x in loads]


def without(ranges, start, length):
    """The ranges, less these bytes."""
    for one in ranges:
        end = one.start + one.length
        for first, last in ((one.start, min(end, start)), (max(one.start, start + length), end)):
            if first < last:
                yield Range(first, last - first, one.offset + first - one.start)


def _write(core, file, head, ranges, header=lambda _: b""):
    with core.open("rb") as source, file.open("wb") as output:
        output.write(head)
        for one in ranges:
            output.write(header(one))
            end = output.tell() + one.length
            source.seek(one.offset or 0)
            while one.offset is not None and (left := end - output.tell()):
                chunk = source.read(min(left, CHUNK))
                if chunk == bytes(len(chunk)):
                    output.seek(len(chunk), 1)
                else:
                    output.write(chunk)
            output.seek(end)
        output.truncate()
    return file


def as_raw(core, file, ranges):
    return _write(core, file, b"", ranges)


def as_lime(core, file, ranges):
    def header(one):
        return struct.pack("<4sIQQ8x", b"EMiL", 1, one.start, one.start + one.length - 1)

    return _write(core, file, b"", ranges, header)


def as_elf(core, file, ranges, notes=b""):
    count = len(ranges) + 1
    at = 64 + 56 * count
    head = b"\x7fELF\2\1\1".ljust(16, b"\0")
    head += struct.pack("<HHIQQQIHHH6x", 4, 62, 1, 0, 64, 0, 0, 64, 56, count)
    head += struct.pack("<7Q", 4, at, 0, 0, len(notes), len(notes), 0)
    at += len(notes)
    for one in ranges:
        head += struct.pack("<7Q", 1, at, 0, one.start, one.length, one.length, 0)
        at += one.length
    return _write(core, file, head + notes, ranges)


def vmcoreinfo(**members):
    """The note in which a kernel describes itself."""
    text = "".join(f"{name}={value}\n" for name, value in members.items()).encode()
    return struct.pack("<III12s", 11, len(text), 0, b"VMCOREINFO") + text + bytes(-len(text) % 4)

"""The bzImage: a boot header, and a compressed vmlinux with its relocations after it."""

import re
import struct

import numpy as np

from rimm_compiler.target import pe
from rimm_compiler.target.compression import decompress
from rimm_compiler.target.elf import Bytes, Elf, c_string, other_architecture, truncated
from rimm_compiler.target.image import Image, Relocations, image_of_elf, no_offsets
from rimm_dsl.errors import ErrorKind, RimmError

_RAW_IMAGES = {b"ARMd": "arm64", b"RSC\x05": "RISC-V"}


def is_bzimage(data: Bytes) -> bool:
    return data[0x202:0x206] == b"HdrS" and len(data) >= 0x250


def refuse_other_architectures(data: Bytes, what: str) -> None:
    """Their boot images are neither bzImages nor ELF files."""
    if architecture := _RAW_IMAGES.get(data[0x38:0x3C]):
        raise other_architecture(what, architecture)


def release_of(data: Bytes) -> str:
    """What the header says. Empty for the other programs that boot as a bzImage does."""
    version = c_string(data, 0x200 + struct.unpack_from("<H", data, 0x20E)[0])
    return match[0] if (match := re.match(r"\d+\.\d+[\w.+~^-]*", version)) else ""


def _setup_size(data: Bytes) -> int:
    return ((data[0x1F1] or 4) + 1) * 512


def without_padding(data: bytes, what: str) -> bytes:
    """The file as it was built and signed, which may itself end in zeros."""
    end = _setup_size(data) + 16 * struct.unpack_from("<I", data, 0x1F4)[0]
    if data[:2] == pe.MAGIC:
        end = max(end, pe.Pe(data, what).signed_end)
    return data[: max(end, len(data.rstrip(b"\0")))]


def payload_of(data: Bytes, what: str) -> bytes:
    (version,) = struct.unpack_from("<H", data, 0x206)
    if version < 0x20C:
        cause = f"{what} predates boot protocol 2.12"
        raise RimmError(cause, "Give Linux 5.4 or later.", ErrorKind.UNSUPPORTED)
    if not data[0x236] & 1:
        raise other_architecture(what, "32-bit x86")
    offset, length = struct.unpack_from("<II", data, 0x248)
    start = _setup_size(data) + offset
    if start + length > len(data):
        raise truncated(what, len(data), start + length)
    return data[start : start + length]


def read_bzimage(data: Bytes, what: str) -> Image:
    vmlinux = Elf(decompress(payload_of(data, what), what), what)
    image = image_of_elf(vmlinux, what, _appended_relocations)
    image.align = max(struct.unpack_from("<I", data, 0x230)[0], 4096)
    return image


def _appended_relocations(file: Elf, link_base: int) -> Relocations:
    """Zero-led lists: 64-bit, inverse 32-bit (only with zero-based per-CPU data), 32-bit."""
    words = np.frombuffer(file.data, "<u4", (len(file.data) - file.end) // 4, file.end)
    lists = [
        np.sort(part[1:] - np.uint32(link_base & 0xFFFFFFFF))
        for part in np.split(words, np.flatnonzero(words == 0))[1:]
    ]
    if len(lists) not in (2, 3):
        return Relocations()
    return Relocations(lists[-1], lists[1] if len(lists) == 3 else no_offsets(), lists[0])

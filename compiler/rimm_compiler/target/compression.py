"""Decompression of kernel payloads and modules, within a size limit."""

import bz2
import io
import lzma
import struct
import zlib
from collections.abc import Callable

import lz4.block
import lz4.frame
import zstandard

from rimm_compiler.target.elf import Bytes
from rimm_dsl.errors import ErrorKind, RimmError

MAX_ON_DISK = 2 << 30
MAX_DECOMPRESSED = 512 << 20
_LZ4_LEGACY = b"\x02\x21\x4c\x18"
_LZ4_BLOCK = 8 << 20
_ENOUGH_FOR_A_START = 1 << 20
_LZO = b"\x89LZO"
_ERRORS = (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zstandard.ZstdError)


def _stream(
    make: Callable[[], "zlib._Decompress | bz2.BZ2Decompressor | lzma.LZMADecompressor"],
) -> Callable[[Bytes, int], bytes]:
    def expand(data: Bytes, limit: int) -> bytes:
        decompressor = make()
        content = decompressor.decompress(data, limit)
        if not decompressor.eof and len(content) < limit:
            raise EOFError("the stream ends early")
        return content

    return expand


def _lzma() -> lzma.LZMADecompressor:
    # A stream names the size of its dictionary, which is allocated before any data is seen.
    return lzma.LZMADecompressor(memlimit=512 << 20)


def _zstd(data: Bytes, limit: int) -> bytes:
    # Input goes in small pieces because this decompressor has no limit on its output.
    decompressor = zstandard.ZstdDecompressor().decompressobj()
    content = io.BytesIO()
    for start in range(0, len(data), 4096):
        content.write(decompressor.decompress(data[start : start + 4096]))
        if decompressor.eof or content.tell() >= limit:
            return content.getvalue()
    raise EOFError("the stream ends early")


def _lz4_legacy(data: Bytes, limit: int) -> bytes:
    content, position = io.BytesIO(), len(_LZ4_LEGACY)
    # The kernel's build appends the decompressed size as a last word.
    while position + 4 < len(data) and content.tell() < limit:
        (length,) = struct.unpack_from("<I", data, position)
        try:
            block = data[position + 4 : position + 4 + length]
            content.write(lz4.block.decompress(block, _LZ4_BLOCK))
        except lz4.block.LZ4BlockError as error:
            raise EOFError("a block is incomplete") from error
        position += 4 + length
    return content.getvalue()


_FORMATS: dict[bytes, tuple[str, Callable[[Bytes, int], bytes]]] = {
    b"\x1f\x8b": ("gzip", _stream(lambda: zlib.decompressobj(zlib.MAX_WBITS | 16))),
    b"BZh": ("bzip2", _stream(bz2.BZ2Decompressor)),
    b"\x5d\x00\x00": ("LZMA", _stream(_lzma)),
    b"\xfd7zXZ\x00": ("XZ", _stream(_lzma)),
    _LZ4_LEGACY: ("LZ4", _lz4_legacy),
    b"\x04\x22\x4d\x18": ("LZ4", _stream(lz4.frame.LZ4FrameDecompressor)),
    b"\x28\xb5\x2f\xfd": ("zstd", _zstd),
}


def start_of(data: Bytes, length: int) -> bytes:
    """The first bytes of what `data` holds, compressed or not; none if they cannot be had."""
    for signature, (_, expand) in _FORMATS.items():
        if data[: len(signature)] == signature:
            try:
                return expand(data[:_ENOUGH_FOR_A_START], length)[:length]
            except _ERRORS:
                return b""
    return data[:length]


def decompress(data: Bytes, what: str) -> Bytes:
    """`data` decompressed, or as it is if it starts with no known signature."""
    if data[: len(_LZO)] == _LZO:
        cause = f"{what} is compressed with LZO"
        raise RimmError(cause, "Give the build's vmlinux instead.", ErrorKind.UNSUPPORTED)
    for signature, (name, expand) in _FORMATS.items():
        if data[: len(signature)] != signature:
            continue
        try:
            content = expand(data, MAX_DECOMPRESSED + 1)
        except _ERRORS as error:
            raise RimmError(
                f"{what} is truncated or damaged: its {name} data does not decompress ({error})",
                "Copy or download the file again.",
                ErrorKind.DAMAGED,
            ) from error
        if len(content) > MAX_DECOMPRESSED:
            raise RimmError(
                f"{what} is over the limit of {MAX_DECOMPRESSED >> 20} MiB when decompressed",
                "Give the bzImage, or a vmlinux without debug information (strip -g).",
                ErrorKind.LIMIT,
            )
        return content
    return data

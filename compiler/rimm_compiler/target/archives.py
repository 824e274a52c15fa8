"""Reads the files of a deb, an RPM or a tar archive, through libarchive and within limits.

Nothing is extracted here. A caller gets names and content, and chooses where each file goes.
"""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rimm_compiler.target.compression import MAX_ON_DISK, start_of
from rimm_compiler.target.elf import Bytes
from rimm_dsl.errors import ErrorKind, RimmError

_DEB, _RPM = b"!<arch>\n", b"\xed\xab\xee\xdb"
MAX_UNPACKED = 4 << 30
MAX_FILES = 100_000
_BLOCK = 1 << 16
# Not "all", which has filters that run other programs.
_FILTERS = ("rpm", "gzip", "bzip2", "xz", "lzma", "zstd", "lz4")


class Member(NamedTuple):
    """`blocks` can be read only until the next member is asked for."""

    name: str
    blocks: Iterator[bytes]


def is_archive(data: Bytes) -> bool:
    return data[:8].startswith((_DEB, _RPM)) or start_of(data, 512)[257:262] == b"ustar"


@contextmanager
def opened(path: Path) -> Iterator[Iterator[Member]]:
    """Each file that has content. Links, folders and devices are passed over."""
    try:
        import libarchive
    except (OSError, AttributeError) as error:
        raise RimmError(
            f"{path} is a package, and libarchive is not installed",
            "Install libarchive (on Debian, libarchive13), or give the unpacked image.",
            ErrorKind.TOOL,
        ) from error
    try:
        with ExitStack() as stack:
            yield _members(path, stack)
    except libarchive.ArchiveError as error:
        raise _damaged(path, error.msg or "it ends early") from error


def _damaged(path: Path, reason: str) -> RimmError:
    cause = f"{path} is truncated or damaged: {reason}"
    return RimmError(cause, "Download the package again.", ErrorKind.DAMAGED)


def _past(path: Path, limit: str) -> RimmError:
    return RimmError(
        f"{path} is over the limit of {limit} when unpacked",
        "Give the package with the bootable image. From a debug package, unpack vmlinux yourself.",
        ErrorKind.LIMIT,
    )


def _members(path: Path, stack: ExitStack) -> Iterator[Member]:
    file = stack.enter_context(path.open("rb"))
    magic = file.peek(8)
    blocks: Iterator[bytes] = iter(lambda: file.read(_BLOCK), b"")
    if magic.startswith(_DEB):
        parts = stack.enter_context(_reader(blocks, "ar"))
        data = next((part for part in parts if str(part.name).startswith("data.tar")), None)
        if data is None:
            raise _damaged(path, "it has no data archive")
        blocks = data.get_blocks(_BLOCK)
    # Expanded in a step of its own, so that its size is known, and its end is checked too.
    expanded = next(iter(stack.enter_context(_reader(blocks, "raw", _FILTERS))))
    blocks = _counted(path, expanded.get_blocks(_BLOCK))
    entries = stack.enter_context(_reader(blocks, "cpio" if magic.startswith(_RPM) else "tar"))
    total = 0
    for count, entry in enumerate(entries, 1):
        total += (size := entry.size or 0)
        if count > MAX_FILES:
            raise _past(path, f"{MAX_FILES:,} files")
        if size > MAX_ON_DISK:
            raise _past(path, "2 GiB for one file")
        if total > MAX_UNPACKED:
            raise _past(path, f"{MAX_UNPACKED >> 30} GiB")
        if size and entry.isreg and isinstance(entry.name, str):
            yield Member(entry.name, entry.get_blocks(_BLOCK))
    for _ in blocks:
        pass


def _counted(path: Path, blocks: Iterator[bytes]) -> Iterator[bytes]:
    total = 0
    for block in blocks:
        if (total := total + len(block)) > MAX_UNPACKED:
            raise _past(path, f"{MAX_UNPACKED >> 30} GiB")
        yield block


@contextmanager
def _reader(blocks: Iterator[bytes], form: str, filters: tuple[str, ...] = ()) -> Iterator[Any]:
    """The entries of the archive in `blocks`."""
    from libarchive import ffi, read

    # An exception cannot pass through libarchive, so it waits here until that has returned.
    failures: list[BaseException] = []
    block = b""

    def next_block(_archive: int, _context: int, start: Any) -> int:
        nonlocal block
        try:
            block = next(blocks, b"")
        except BaseException as failure:
            failures.append(failure)
            return -1
        start[0] = ctypes.cast(ctypes.c_char_p(block), ctypes.c_void_p)
        return len(block)

    callback = ffi.READ_CALLBACK(next_block)
    try:
        with read.new_archive_read(form, "none") as archive:
            for name in filters:
                ffi.get_read_filter_function(name)(archive)
            ffi.read_open(archive, None, ffi.NO_OPEN_CB, callback, ffi.NO_CLOSE_CB)
            yield read.ArchiveRead(archive)
    finally:
        if failures:
            raise failures[0]

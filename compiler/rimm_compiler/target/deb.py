"""Unpacks the kernel and its modules from a Debian package."""

import bz2
import gzip
import lzma
import re
import shutil
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import zstandard

from rimm_compiler.target.compression import MAX_ON_DISK
from rimm_dsl.errors import RimmError

MAGIC = b"!<arch>\n"
_MAX_UNPACKED = 4 << 30
_MAX_FILES = 100_000
_MAX_HEADER = 1 << 20
_IMAGE = re.compile(r"(?:\./)?(?:boot/vmlinu[xz]-[^/]+|(?:usr/)?lib/modules/[^/]+/vmlinuz[^/]*)")
_MODULE = re.compile(r"(?:\./)?(?:usr/)?lib/modules/[^/]+/((?:\w[^/]*/)*\w[^/]*\.ko(?:\.\w+)?)")
_ERRORS = (
    EOFError,
    ValueError,
    RecursionError,
    gzip.BadGzipFile,
    tarfile.TarError,
    lzma.LZMAError,
    zlib.error,
    zstandard.ZstdError,
)
# Each of these expands only as much as it is asked for, which tarfile's own streams do not.
_READERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"data.tar": lambda file: file,
    b"data.tar.gz": gzip.open,
    b"data.tar.bz2": bz2.open,
    b"data.tar.xz": lzma.open,
    b"data.tar.zst": lambda file: zstandard.ZstdDecompressor().stream_reader(file),
}


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile's hook for subclasses. It would read a long name or a pax header whole."""
        if not self.isreg() and self.size > _MAX_HEADER:
            raise ValueError("a header is over the limit of 1 MiB")
        return super()._proc_member(archive)  # type: ignore[misc]


def _within_limits(package: Path, archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    size = 0
    for count, member in enumerate(archive, 1):
        size += member.size
        if count > _MAX_FILES:
            limit = f"{_MAX_FILES:,} files"
        elif member.size > MAX_ON_DISK:
            limit = "2 GiB for one file"
        elif max(size, member.offset_data) > _MAX_UNPACKED:
            limit = "4 GiB"
        else:
            yield member
            continue
        raise RimmError(
            f"{package} is over the limit of {limit} when unpacked",
            "Give the package with the bootable image, not the -dbg one.",
        )


def unpack(package: Path, folder: Path) -> None:
    """Write `vmlinuz` and `modules/` in `folder`."""
    try:
        with (
            package.open("rb") as file,
            tarfile.open(fileobj=_data(file), mode="r|", tarinfo=_Member) as archive,
        ):
            for member in _within_limits(package, archive):
                if member.isfile() and (path := _destination(member.name, folder)):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as copy:
                        shutil.copyfileobj(archive.extractfile(member) or file, copy)
    except _ERRORS as error:
        raise RimmError(
            f"{package} is truncated or damaged: {error}", "Download the package again."
        ) from error
    if not (folder / "vmlinuz").exists():
        raise RimmError(
            f"{package} holds no kernel image",
            "Give the package with a release in its name, such as linux-image-6.1.0-18-amd64: "
            "linux-image-amd64 only depends on that one.",
        )


def _destination(name: str, folder: Path) -> Path | None:
    if module := _MODULE.fullmatch(name):
        return folder / "modules" / module[1]
    return folder / "vmlinuz" if _IMAGE.fullmatch(name) else None


def _data(file: IO[bytes]) -> Any:
    file.seek(len(MAGIC))
    while len(header := file.read(60)) == 60:
        name, size = header[:16].rstrip(b" /"), int(header[48:58])
        if name in _READERS:
            return _READERS[name](file)
        file.seek(max(0, size + size % 2), 1)
    raise EOFError("it has no data archive")

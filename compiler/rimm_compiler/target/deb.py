"""Unpacks the kernel and its modules from a Debian package."""

import lzma
import re
import shutil
import tarfile
import zlib
from pathlib import Path
from typing import IO

import zstandard

from rimm_dsl.errors import RimmError

MAGIC = b"!<arch>\n"
_MAX_UNPACKED = 4 << 30
_IMAGE = re.compile(r"(?:\./)?(?:boot/vmlinu[xz]-[^/]+|(?:usr/)?lib/modules/[^/]+/vmlinuz[^/]*)")
_MODULE = re.compile(r"(?:\./)?(?:usr/)?lib/modules/[^/]+/((?:\w[^/]*/)*\w[^/]*\.ko(?:\.\w+)?)")
_ERRORS = (EOFError, ValueError, tarfile.TarError, lzma.LZMAError, zlib.error, zstandard.ZstdError)


def unpack(package: Path, folder: Path) -> None:
    """Write `vmlinuz` and `modules/` in `folder`."""
    try:
        with package.open("rb") as file, tarfile.open(fileobj=_data(file), mode="r|*") as archive:
            total = 0
            for member in archive:
                if (total := total + member.size) > _MAX_UNPACKED:
                    raise RimmError(
                        f"{package} is over the limit of 4 GiB when unpacked",
                        "Give the package with the bootable image, not the -dbg one.",
                    )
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


def _data(file: IO[bytes]) -> IO[bytes]:
    file.seek(len(MAGIC))
    while len(header := file.read(60)) == 60:
        name, size = header[:16].rstrip(b" /"), int(header[48:58])
        if name == b"data.tar.zst":
            return zstandard.ZstdDecompressor().stream_reader(file)
        if name.startswith(b"data.tar"):
            return file
        file.seek(max(0, size + size % 2), 1)
    raise EOFError("it has no data archive")

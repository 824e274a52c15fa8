"""The files that make up a kernel, and how to open one."""

import mmap
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rimm_compiler import inputs
from rimm_compiler.target.compression import MAX_ON_DISK
from rimm_compiler.target.image import FORMS
from rimm_dsl.errors import ErrorKind, RimmError


@dataclass(frozen=True)
class KernelFiles:
    """`image` is the file that boots, taken out of any package."""

    image: Path
    release: str
    modules_dir: Path | None = None

    @cached_property
    def module_files(self) -> dict[str, Path]:
        return {}


def unreadable(path: Path, error: OSError, cure: str) -> RimmError:
    """`cure` is for a file that is not there."""
    cause = f"cannot read {path}: {error.strerror}"
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return RimmError(cause, cure, ErrorKind.NOT_FOUND)
    kind = ErrorKind.DENIED if isinstance(error, PermissionError) else ErrorKind.IO
    return RimmError(cause, "Copy it to a place where you can read it.", kind)


def map_file(path: Path, cure: str = FORMS) -> mmap.mmap:
    inputs.note(path)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise RimmError(f"{path} is not a file", cure)
        if not status.st_size:
            cause = f"{path} is empty"
            raise RimmError(cause, "Copy or download the file again.", ErrorKind.DAMAGED)
        if status.st_size > MAX_ON_DISK:
            raise RimmError(
                f"{path} is over the limit of 2 GiB for a kernel image",
                "Give the bzImage, or a vmlinux without debug information (strip -g).",
                ErrorKind.LIMIT,
            )
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise unreadable(path, error, cure) from error

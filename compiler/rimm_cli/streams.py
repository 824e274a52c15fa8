"""Standard output and error, made so that a failed write cannot pass for a result.

Left alone, Python, rich and typer each answer a full disk or a closed pipe in their own way,
and mostly with status 1, which to our users means a finding.
"""

import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

from rimm_dsl.errors import ErrorKind, RimmError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_STDOUT, _STDERR = 1, 2


def _undelivered(why: object) -> RimmError:
    cure = "Make room on the disk, or keep the pipe open, and run the command again."
    return RimmError(f"cannot write to standard output: {why}", cure, ErrorKind.IO)


class _Descriptor(io.FileIO):
    """Drops all that follows a failed write. On standard output, that write is an error."""

    failed = False

    def write(self, content: "ReadableBuffer", /) -> int:
        try:
            if not self.failed:
                return super().write(content)
        except OSError as error:
            self.failed = True
            if self.fileno() == _STDOUT:
                raise _undelivered(error.strerror) from None
        return memoryview(content).nbytes


def _guarded(descriptor: int, old: TextIO | None) -> TextIO:
    if old is None:
        return open(os.devnull, "w")  # noqa: PTH123
    raw = _Descriptor(descriptor, "w", closefd=False)
    eager = descriptor == _STDERR or raw.isatty() or bool(os.environ.get("PYTHONUNBUFFERED"))
    return io.TextIOWrapper(
        io.BufferedWriter(raw), old.encoding, "backslashreplace", line_buffering=eager
    )


def guard() -> None:
    """From here on, a failed write to standard output raises `RimmError`."""
    closed = sys.stdout is None
    # A program that calls us may have put streams of its own in place.
    if sys.stdout is sys.__stdout__:
        sys.stdout = _guarded(_STDOUT, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _guarded(_STDERR, sys.stderr)
    if closed:
        raise _undelivered("it is closed")

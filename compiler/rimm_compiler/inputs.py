"""Notes which files a piece of work goes by, so that its product can be reused while they stand.

Code that reads a user's file, or acts on its absence, calls `note` first. That does nothing outside
`recording`.
"""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

_SECOND_NS = 1_000_000_000
_TICK_NS = 20_000_000
_BYTECODE = "__pycache__"


@dataclass
class Inputs:
    stamps: dict[str, str] = field(default_factory=dict)
    """By path."""
    are_known: bool = True
    """False if the work could give another product though no stamp has changed."""


_recorded: ContextVar[Inputs | None] = ContextVar("inputs", default=None)


@contextmanager
def recording() -> Iterator[Inputs]:
    token = _recorded.set(found := Inputs())
    try:
        yield found
    finally:
        _recorded.reset(token)


def stamp(path: str) -> str | None:
    """A text that changes when the file does, or the names in the folder.

    It is None for a file so new that another write could get the same time.
    """
    try:
        status = os.stat(path)  # noqa: PTH116
        if stat.S_ISDIR(status.st_mode):
            names = sorted(set(os.listdir(path)) - {_BYTECODE})  # noqa: PTH208
            return f"{status.st_dev} {status.st_ino} {names}"
    except (OSError, ValueError) as error:
        return type(error).__name__
    # Some file systems keep only whole seconds, or every other one.
    tick = _TICK_NS if status.st_ctime_ns % _SECOND_NS else 2 * _SECOND_NS
    if time.time_ns() - status.st_ctime_ns < tick:
        return None
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return f"{status.st_dev} {status.st_ino} {status.st_size} {times}"


def note(*paths: Path | str) -> None:
    """The work goes by each of these files or folders, or by its absence."""
    if found := _recorded.get():
        for path in (str(path) for path in paths if str(path) not in found.stamps):
            if (text := stamp(path)) is None:
                found.are_known = False
            else:
                found.stamps[path] = text


def note_tree(*folders: Path) -> None:
    """The same for all that lies under these folders."""
    for folder in folders if _recorded.get() else ():
        note(folder)
        for parent, inner, files in os.walk(folder):
            inner[:] = [name for name in inner if name != _BYTECODE]
            note(*(f"{parent}/{name}" for name in (*inner, *files)))


def note_unknown() -> None:
    """The work goes by something that has no stamp, so it must be done every time."""
    if found := _recorded.get():
        found.are_known = False

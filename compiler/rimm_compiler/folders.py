"""Changing a folder that another process may be changing too."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rimm_compiler.paths import write_atomically


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Lock the folder itself, so that no lock file is left to be served or committed."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def put(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)

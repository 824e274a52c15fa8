"""Where the cache and the shipped sources are, and how to write to the cache safely."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.text import bytes_without_mark

_ENOUGH_TO_TELL = 256


def cache_dir(*parts: str) -> Path:
    """A folder in the user's cache, made if it is missing. `RIMM_CACHE` overrides the place."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rimmkit"
    folder = Path(os.environ.get("RIMM_CACHE") or default).absolute().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def shipped(name: str) -> Path:
    """`inspector-core`, `inspector-plugins` or `examples/packs`, in a wheel or a checkout."""
    here = Path(__file__).resolve().parent
    packaged = here / "shipped" / name
    return packaged if packaged.exists() else here.parents[1] / name


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on the file `path`, waiting for any other holder."""
    with path.open("a") as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def write_atomically(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Replace `path` so that a reader, or a crash, sees the old content or the new, never part."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as handle:
            handle.write(content)
            handle.flush()
            os.fsync(descriptor)
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def require_replaceable(path: Path, magic: bytes, kind: str) -> None:
    """An output may replace an earlier one, which starts with `magic`, and no other file."""
    if path.is_file():
        with path.open("rb") as handle:
            start = bytes_without_mark(handle.read(_ENOUGH_TO_TELL))
        if start and not start.startswith(magic):
            raise RimmError(
                f"{path} exists and is not {kind}", "Choose another name.", ErrorKind.EXISTS
            )

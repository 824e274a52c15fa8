"""Where rimmkit keeps things, and how to change files that other processes use too."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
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


def state_dir() -> Path:
    """The user's folder for what must outlive the cache. It may not exist yet."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "rimmkit"


def keys_dir() -> Path:
    """The user's key folder, which `rimmd keys` shares. `RIMM_KEYS` overrides the place."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("RIMM_KEYS") or config / "rimmkit" / "keys").absolute()


def shipped(name: str) -> Path:
    """`inspector-core`, `inspector-plugins` or `examples/packs`, in a wheel or a checkout.

    Only a wheel also has the program `rimm-hosted`.
    """
    here = Path(__file__).resolve().parent
    packaged = here / "shipped" / name
    return packaged if packaged.exists() else here.parents[1] / name


@contextmanager
def _holding(descriptor: int) -> Iterator[None]:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def locked(path: Path) -> AbstractContextManager[None]:
    """Hold an exclusive lock on the file `path`, waiting for any other holder."""
    return _holding(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))


def locked_folder(folder: Path) -> AbstractContextManager[None]:
    """Lock the folder itself, so that no lock file is left to be served or committed."""
    return _holding(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))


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


def put(path: Path, content: bytes) -> None:
    """`write_atomically`, in a folder that may not exist yet."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)


def drop_stale(entries: Iterable[Path], after_s: float) -> None:
    """Delete those of a cache's files or folders that nothing has touched for so long."""
    for entry in entries:
        with suppress(FileNotFoundError):  # Another process may be doing the same.
            if time.time() - entry.stat().st_mtime > after_s:
                (shutil.rmtree if entry.is_dir() else os.unlink)(entry)


def require_replaceable(path: Path, magic: bytes, kind: str) -> None:
    """An output may replace an earlier one, which starts with `magic`, and no other file."""
    if path.is_file():
        with path.open("rb") as handle:
            start = bytes_without_mark(handle.read(_ENOUGH_TO_TELL))
        if start and not start.startswith(magic):
            raise RimmError(
                f"{path} exists and is not {kind}", "Choose another name.", ErrorKind.EXISTS
            )

"""Cache files: facts as JSON and tables as aligned bytes, mapped rather than read."""

import json
import mmap
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rimm_compiler.paths import drop_stale, locked, write_atomically

_HEADER = struct.Struct("<8sIIQ")
_MAGIC, _VERSION = b"RIMMCACH", 1
_KEEP_S = 30 * 86400


@dataclass
class Stored:
    facts: dict[str, Any]
    tables: dict[str, memoryview]


def sources_digest(*paths: Path) -> str:
    """Part of a cache key, so that no entry outlives the files and folders of code that made it."""
    files = [x for path in paths for x in (sorted(path.glob("*.py")) if path.is_dir() else [path])]
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in files)):08x}"


def cached(path: Path, build: Callable[[], Stored]) -> Stored:
    """The content of `path`, which is built first if it is missing or damaged.

    Building one drops the others of its kind that have not been used for a month.
    """
    if stored := _read(path):
        with suppress(OSError):  # The cache may be another user's.
            path.touch()
        return stored
    with locked(path.with_suffix(".lock")):
        if stored := _read(path):
            return stored
        drop_stale(path.parent.glob(f"*{path.suffix}"), _KEEP_S)
        stored = build()
        write_atomically(path, _encode(stored))
    return _read(path) or stored


def _encode(stored: Stored) -> bytes:
    places, parts, end = {}, list[bytes | memoryview](), 0
    for name, table in stored.tables.items():
        places[name] = (end, table.nbytes)
        parts += [table, bytes(-table.nbytes % 8)]
        end += table.nbytes + -table.nbytes % 8
    index = json.dumps([stored.facts, places]).encode()
    index += b" " * (-len(index) % 8)
    checksum = 0
    for part in (index, *parts):
        checksum = zlib.crc32(part, checksum)
    return b"".join([_HEADER.pack(_MAGIC, _VERSION, checksum, len(index)), index, *parts])


def _read(path: Path) -> Stored | None:
    try:
        with path.open("rb") as file:
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        magic, version, checksum, length = _HEADER.unpack_from(data)
    except (OSError, ValueError, struct.error):
        return None
    body = data[_HEADER.size :]
    if (magic, version, checksum) != (_MAGIC, _VERSION, zlib.crc32(body)):
        return None
    facts, places = json.loads(bytes(body[:length]))
    return Stored(facts, {name: body[length + at :][:size] for name, (at, size) in places.items()})

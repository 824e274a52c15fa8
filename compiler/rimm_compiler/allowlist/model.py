"""What an allow-list holds, and the values that it lets each primitive report."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

PAGE_SIZE = 4096


@dataclass(frozen=True, order=True)
class Entry:
    """One approved file. `path` is for people: appraisal goes by content alone."""

    path: str
    sha256: bytes
    pages: tuple[tuple[int, bytes], ...] = ()  # page number in the file, and its SHA-256


def file_values(entries: Iterable[Entry]) -> set[bytes]:
    """What `ima` may report."""
    return {entry.sha256 for entry in entries}


def page_values(entries: Iterable[Entry]) -> set[bytes]:
    """What `file_pages` may report. The page number binds approved code to its place."""
    return {
        hashlib.sha256(digest + number.to_bytes(8, "little")).digest()
        for entry in entries
        for number, digest in entry.pages
    }

"""What an allow-list holds."""

from dataclasses import dataclass

PAGE_SIZE = 4096


@dataclass(frozen=True, order=True)
class Entry:
    """One approved file. `path` is for people: appraisal goes by content alone."""

    path: str
    sha256: bytes
    pages: tuple[tuple[int, bytes], ...] = ()  # page number in the file, and its SHA-256

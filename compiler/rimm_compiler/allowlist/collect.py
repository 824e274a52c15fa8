"""Makes entries from a folder tree, or from the output of `sha256sum`."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from elftools.common.exceptions import ELFError
from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

from rimm_compiler.allowlist.model import PAGE_SIZE, Entry
from rimm_dsl.errors import RimmError
from rimm_dsl.text import encoding_of, without_mark

_SUM = re.compile(r"(?P<escaped>\\?)(?P<digest>[0-9a-fA-F]{64})(?:[ \t][ *]?(?P<path>(?s:.+)))?")
_TAGGED_SUM = re.compile(
    r"(?P<escaped>\\?)SHA2?-?256 ?\((?P<path>.*)\) ?= (?P<digest>[0-9a-fA-F]{64})\s*"
)


def _code_pages(handle: BinaryIO, size: int) -> set[int]:
    """The pages that an ELF file's executable segments touch. No pages of any other file."""
    if handle.read(4) != b"\x7fELF":
        return set()
    pages: set[int] = set()
    try:
        for segment in ELFFile(handle).iter_segments("PT_LOAD"):
            start = segment["p_offset"]
            end = min(start + segment["p_filesz"], size)
            if segment["p_flags"] & P_FLAGS.PF_X:
                pages.update(range(start // PAGE_SIZE, -(-end // PAGE_SIZE)))
    except (ELFError, OverflowError, ValueError):
        # The kernel needs no section table, and may run what this parser refuses.
        return set(range(-(-size // PAGE_SIZE)))
    return pages


def file_entry(path: Path, name: str, all_pages: bool = False) -> Entry:
    whole = hashlib.sha256()
    pages = []
    with path.open("rb") as handle:
        code = _code_pages(handle, os.fstat(handle.fileno()).st_size)
        handle.seek(0)
        for number, page in enumerate(iter(lambda: handle.read(PAGE_SIZE), b"")):
            whole.update(page)
            if all_pages or number in code:
                # In memory, the rest of a file's last page is zeros.
                pages.append((number, hashlib.sha256(page.ljust(PAGE_SIZE, b"\0")).digest()))
    return Entry(name, whole.digest(), tuple(pages))


def _refuse(error: OSError) -> None:
    raise error


def tree_entries(root: Path, all_pages: bool = False) -> Iterator[Entry]:
    """Every plain file under `root` on its file system. Links are not followed."""
    top = root.stat()
    if stat.S_ISREG(top.st_mode):
        yield file_entry(root, root.name, all_pages)
        return
    for folder, folders, names in os.walk(root, onerror=_refuse):
        folders[:] = [name for name in folders if Path(folder, name).lstat().st_dev == top.st_dev]
        for name in names:
            path = Path(folder, name)
            if stat.S_ISREG(path.lstat().st_mode):
                yield file_entry(path, f"/{path.relative_to(root).as_posix()}", all_pages)


def _unescaped(name: str) -> str:
    return re.sub(r"\\(.)", lambda found: {"n": "\n", "r": "\r"}.get(found[1], found[1]), name)


def imported_entries(path: Path) -> Iterator[Entry]:
    """The lines of `sha256sum`, plain or with `--tag` or `--zero`. They have no page digests."""
    content = path.read_bytes()
    encoding = encoding_of(content)
    text = content.decode(encoding, "surrogateescape" if encoding == "utf-8" else "replace")
    lines = re.split("\0" if "\0" in text else r"\r\n?|\n", without_mark(text))
    sums = [(n, x) for n, x in enumerate(lines, 1) if x.strip() and not x.lstrip().startswith("#")]
    if not sums:
        raise RimmError(f"{path} holds no digests", "Run sha256sum again, or leave the file out.")
    for number, line in sums:
        found = _SUM.fullmatch(line.strip()) or _TAGGED_SUM.fullmatch(line.strip())
        if not found:
            raise RimmError(
                f"{path}:{number}: not a line of sha256sum's output",
                "A line is 64 hex digits, two spaces and a path. Other digests cannot be used.",
            )
        name = found["path"] or ""
        yield Entry(_unescaped(name) if found["escaped"] else name, bytes.fromhex(found["digest"]))

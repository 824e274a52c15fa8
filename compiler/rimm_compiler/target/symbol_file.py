"""Symbols from a text file: System.map, a saved /proc/kallsyms, or Xen's map."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from rimm_compiler import inputs
from rimm_compiler.target.compression import MAX_DECOMPRESSED
from rimm_compiler.target.files import unreadable
from rimm_compiler.target.image import Image
from rimm_compiler.target.symbols import Entry
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.text import text_of

_LINE = re.compile(r"(?:0[xX])?([0-9a-fA-F]{1,16})\s+([A-Za-z?])\s+([!-~]+)(\s+\[.*\])?")
_UNDEFINED = re.compile(r"[Uwv]\s+\S+")
_ANCHORS = ("_text", "_stext", "_start")
_CURE = "Give the System.map or the saved /proc/kallsyms of this very build"


def read(path: Path) -> bytes:
    inputs.note(path)
    try:
        with path.open("rb") as file:
            listing = file.read(MAX_DECOMPRESSED + 1)
    except OSError as error:
        raise unreadable(path, error, "Check --symbols.") from error
    if len(listing) > MAX_DECOMPRESSED:
        cause = f"{path} is over the limit of 512 MiB"
        raise RimmError(cause, "Give a System.map.", ErrorKind.LIMIT)
    return listing


def is_symbol_file(head: bytes) -> bool:
    return bool(_LINE.match(text_of(head, "replace").strip()))


def parse(data: bytes, what: str) -> list[Entry]:
    """The kernel's own symbols. Those of modules come from their files, so are passed over."""
    text = text_of(data, "replace")
    if "The real System.map is in" in text[:200]:
        raise RimmError(
            f"{what} is Debian's placeholder, not a symbol table",
            "Leave out --symbols, as Debian's images carry their own symbols. "
            "The real map is in the linux-image-*-dbg package.",
        )
    entries = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if match := _LINE.fullmatch(line):
            if not match[4]:
                # Xen qualifies a static symbol with its file, as in `traps.c#do_trap`.
                entries.append(Entry(int(match[1], 16), match[2], match[3].rpartition("#")[2]))
        elif line and not _UNDEFINED.fullmatch(line):
            raise RimmError(
                f"{what}:{number}: expected `address type name`, found {line[:60]!r}", f"{_CURE}."
            )
    if not entries:
        raise RimmError(f"{what} holds no symbols", f"{_CURE}.")
    if not any(entry.address for entry in entries):
        raise RimmError(
            f"every address in {what} is zero, as the kernel hid them from whoever read it",
            "Save /proc/kallsyms as root, with the sysctl kernel.kptr_restrict at 0 or 1.",
        )
    return entries


def text_start(entries: list[Entry], what: str) -> Entry:
    for name in _ANCHORS:
        if entry := next((entry for entry in entries if entry.name == name), None):
            return entry
    raise RimmError(f"{what} has no _text or _stext, so it is not a whole map", f"{_CURE}.")


def fit(
    entries: list[Entry],
    what: str,
    image: Image,
    own: list[Entry],
    contradiction: Callable[[Mapping[str, int], Image], str],
) -> list[Entry]:
    """`entries` moved to the link address, checked against the image and added to `own`.

    `contradiction` has the tests that only this kind of system allows.
    """
    start = text_start(entries, what)
    linked = next((e.address for e in own if e.name == start.name), image.link_base)
    slide = start.address - linked
    entries = [
        entry._replace(address=(entry.address - slide) % (1 << 64))
        if entry.address >= start.address - (2 << 20)
        else entry
        for entry in entries
    ]
    given = {entry.name: entry.address for entry in entries}
    if reason := _misplaced(entries, own) or contradiction(given, image):
        cure = f"{_CURE}, or leave out --symbols." if own else f"{_CURE}."
        raise RimmError(f"{what} is from another build: {reason}", cure)
    known = {(entry.name, entry.address) for entry in own}
    return own + [entry for entry in entries if (entry.name, entry.address) not in known]


def _misplaced(entries: list[Entry], own: list[Entry]) -> str:
    names = {entry.name for entry in own}
    places = {(entry.name, entry.address) for entry in own}
    for entry in entries:
        if entry.kind == "T" and entry.name in names and (entry.name, entry.address) not in places:
            return f"the image does not have {entry.name} at {entry.address:#x}"
    return ""


def init_text_contradiction(given: Mapping[str, int], image: Image, padding: int) -> str:
    """The section may go on for less than `padding` bytes after its last symbol."""
    if not (section := image.section(".init.text")):
        return ""
    if given.get("_sinittext", section.address) != section.address:
        return "its _sinittext is not the start of the image's .init.text section"
    if not 0 <= section.end - given.get("_einittext", section.end) < padding:
        return "its _einittext is not the end of the image's .init.text section"
    return ""

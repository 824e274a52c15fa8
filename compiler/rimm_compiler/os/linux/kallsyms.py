"""Recovers the symbol table that Linux keeps in its read-only data.

The tables have no header, and their order and encoding have changed:

    5.4 on   offsets, relative base, count, names, markers, tokens, token index
    6.2 on   the same, with an index by name between the markers and the tokens
    6.4 on   count, names, markers, tokens, token index, offsets, relative base, index by name
    6.15 on  the same, with unsigned offsets, as per-CPU symbols are no longer absolute
    7.0 on   no relative base: each offset is relative to its own place

No version is consulted. Each table is found from the next by its own structure, and the addresses
are those of the first encoding that is in order and puts `_stext` where the text starts.
"""

import struct
from collections.abc import Iterator

import numpy as np

from rimm_compiler.target.elf import Array
from rimm_compiler.target.symbols import Entry

# A character that occurs in any name is its own token, so the digits always stand in a row.
_DIGITS = b"".join(b"%d\0" % digit for digit in range(10))
_GROUP = 256
_MAX_GROUP_BYTES = _GROUP * 514
_MAX_SYMBOLS = 1 << 21


def recover(memory: bytes | bytearray, link_base: int) -> list[Entry]:
    """Every symbol in the image, in the kernel's order; none if it has no kallsyms."""
    for tokens, start, end in _token_tables(memory):
        for count_at, names_at, count in _name_tables(memory, start):
            names = _names(memory, names_at, count, tokens)
            text = next((i for i, name in enumerate(names) if name[1:] in ("_stext", "_text")), -1)
            for addresses in _addresses(memory, link_base, count, count_at, end):
                ordered = bool(np.all(addresses[1:] >= addresses[:-1]))
                if text >= 0 and ordered and 0 <= int(addresses[text]) - link_base < 4096:
                    pairs = zip(addresses.tolist(), names, strict=True)
                    return [Entry(at, name[0], name[1:]) for at, name in pairs if name[1:]]
    return []


def _aligned(position: int) -> list[int]:
    return sorted({-(-position // size) * size for size in (4, 8)})


def _token_tables(memory: bytes | bytearray) -> Iterator[tuple[list[str], int, int]]:
    """The tokens, where their table starts, and where their index ends."""
    digits = -1
    while (digits := memory.find(_DIGITS, digits + 1)) >= 0:
        tail = memory[digits : digits + 8192].split(b"\0")[: 256 - ord("0")]
        end = digits + sum(len(token) + 1 for token in tail)
        for index_at in _aligned(end):
            if index_at + 512 > len(memory):
                continue
            index = struct.unpack_from("<256H", memory, index_at)
            start = digits - index[ord("0")]
            tokens = memory[start:end].decode("latin-1").split("\0")[:-1]
            starts = np.cumsum([0, *(len(token) + 1 for token in tokens)])[:-1]
            if starts.tolist() == list(index):
                yield tokens, start, index_at + 512


def _name_tables(memory: bytes | bytearray, tokens_at: int) -> Iterator[tuple[int, int, int]]:
    """Where the count is, where the names start, and the count."""
    words = np.frombuffer(memory, "<u4", tokens_at // 4)
    low = max(0, len(words) - _MAX_SYMBOLS)
    steps = np.diff(words[low:].astype(np.int64))
    plausible = (steps >= 2 * _GROUP) & (steps <= _MAX_GROUP_BYTES)
    for first in np.flatnonzero((words[low:-1] == 0) & plausible)[::-1][:64].tolist():
        groups = 1 + int(np.argmin(np.append(plausible[first:], False)))
        markers = words[low + first :][:groups].tolist()
        high = low + first - markers[-2] // 4
        floor = max(0, low + first - (markers[-1] + _MAX_GROUP_BYTES) // 4 - 4)
        counts = words[floor : max(floor, high)]
        # What follows the markers may look like one more of them.
        near = (counts > max(1, groups - 2) * _GROUP) & (counts <= groups * _GROUP)
        for found in np.flatnonzero(near).tolist():
            count_at = 4 * (floor + found)
            for names_at in _aligned(count_at + 4):
                if _skip(memory, names_at, _GROUP) == names_at + markers[1]:
                    yield count_at, names_at, int(counts[found])


def _skip(memory: bytes | bytearray, position: int, count: int) -> int:
    for _ in range(count):
        if position + 2 > len(memory):
            return -1
        length = memory[position]
        position += 1 + length if length < 0x80 else 2 + (length & 0x7F | memory[position + 1] << 7)
    return position


def _names(memory: bytes | bytearray, position: int, count: int, tokens: list[str]) -> list[str]:
    """Each name starts with its type letter."""
    end = _skip(memory, position, count)
    if end < 0:
        return []
    text, position, names = memory[position:end].decode("latin-1"), 0, []
    for _ in range(count):
        length = ord(text[position])
        position += 1
        if length & 0x80:
            length = length & 0x7F | ord(text[position]) << 7
            position += 1
        names.append(text[position : position + length].translate(tokens))
        position += length
    return names


def _addresses(
    memory: bytes | bytearray, link_base: int, count: int, count_at: int, index_end: int
) -> Iterator[Array]:
    """The address table under each placement and encoding."""
    padded = -(-4 * count // 8) * 8
    places = [(count_at - 8 - padded, count_at - 8)]
    places += [(start, _aligned(start + 4 * count)[-1]) for start in _aligned(index_end)]
    for start, base_at in places:
        if start < 0 or base_at + 8 > len(memory):
            continue
        offsets = np.frombuffer(memory, "<i4", count, start).astype(np.int64)
        (base,) = struct.unpack_from("<q", memory, base_at)
        yield np.where(offsets < 0, base - 1 - offsets, offsets).view(np.uint64)
        yield (base + (offsets & 0xFFFFFFFF)).view(np.uint64)
        yield (offsets + start + 4 * np.arange(count)).view(np.uint64) + np.uint64(link_base)
    for start in (count_at - 8 * count, _aligned(index_end)[-1]):
        if 0 <= start <= len(memory) - 8 * count:
            yield np.frombuffer(memory, "<u8", count, start)

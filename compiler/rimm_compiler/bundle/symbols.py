"""The `symbols` section, from which the runtime names the places of its findings."""

import struct
from itertools import compress

import numpy as np

from rimm_compiler.target import Target


def symbol_section(target: Target, padding_prefixes: tuple[str, ...]) -> bytes:
    """Symbols that name only the padding before a function would double it, and are left out."""
    symbols = target.symbols
    offsets = symbols.rows["address"] - np.uint64(target.link_base)
    padding = np.array(
        [name.startswith(padding_prefixes) for name in symbols.row_names], dtype=bool
    )
    kept = (offsets <= target.size) & ~padding
    names = "\0".join([*compress(symbols.row_names, kept.tolist()), ""]).encode()
    ends = np.flatnonzero(np.frombuffer(names, np.uint8) == 0) + 1
    pairs = np.empty((len(ends), 2), "<u4")
    pairs[:, 0], pairs[:, 1] = offsets[kept], np.append(0, ends)[:-1]
    return struct.pack("<I", len(pairs)) + pairs.tobytes() + names

"""The `symbols` section, from which the runtime names the places of its findings."""

import struct
from itertools import accumulate, chain

from rimm_compiler.target import Target


def symbol_section(target: Target) -> bytes:
    base, end = target.link_base, target.link_base + target.size
    # `__pfx_` names only the padding before each function, and would double the table.
    kept = [
        (symbol.address - base, symbol.name.encode() + b"\0")
        for symbol in target.symbols
        if base <= symbol.address <= end and not symbol.name.startswith("__pfx_")
    ]
    starts = accumulate((len(name) for _, name in kept), initial=0)
    pairs = chain.from_iterable(zip((offset for offset, _ in kept), starts, strict=False))
    table = struct.pack(f"<I{2 * len(kept)}I", len(kept), *pairs)
    return table + b"".join(name for _, name in kept)

"""The layout of Xen's domains and grant tables, read from the code that uses them.

Offsets depend on the build's options. A build whose code does not fit in every point has no layout,
since a wrong offset would make a walk read the wrong words.
"""

import struct
from collections.abc import Iterator

from iced_x86 import Decoder, Instruction, Mnemonic, OpKind, Register

from rimm_compiler.target import Target, Type, Types, btf

_PAGE = 4096
# Where the descriptors of physical pages lie. A build for over 16 TiB has others, elsewhere.
_FRAME_TABLE = 0xFFFF_82E0_0000_0000
_ACTIVE_ENTRY = 40
_ACTIVE_PER_PAGE = _PAGE // _ACTIVE_ENTRY
# Members of `grant_table`, by their distance from `nr_grant_frames`.
_VERSION, _MOST_FRAMES, _SHARED, _ACTIVE = -12, -8, 16, 32


class _Writer:
    """Makes BTF, in which the rest of the compiler reads types. Each method gives a type's id."""

    def __init__(self) -> None:
        self._words: list[int] = []
        self._strings = b"\0"
        self._count = 0

    def _string(self, text: str) -> int:
        self._strings += text.encode() + b"\0"
        return len(self._strings) - len(text) - 1

    def _add(self, name: str, kind: int, members: int, *words: int) -> int:
        self._words += [self._string(name), kind << 24 | members, *words]
        self._count += 1
        return self._count

    def integer(self, size: int) -> int:
        return self._add(f"u{8 * size}", btf.INT, 0, size, 8 * size)

    def pointer(self, to: int) -> int:
        return self._add("", btf.POINTER, 0, to)

    def array(self, of: int, count: int) -> int:
        return self._add("", btf.ARRAY, 0, 0, of, of, count)

    def struct(self, name: str, size: int, **members: tuple[int, int]) -> int:
        """Each member is its type and its offset."""
        rows = [(self._string(label), held, 8 * at) for label, (held, at) in members.items()]
        return self._add(name, btf.STRUCT, len(rows), size, *(x for row in rows for x in row))

    def types(self) -> Types:
        body = struct.pack(f"<{len(self._words)}I", *self._words)
        header = struct.pack("<x5I", 24, 0, len(body), len(body), len(self._strings))
        return Types(btf.MAGIC + header + body + self._strings)


def _code(target: Target, function: str) -> list[Instruction]:
    symbol = target.symbols.get(function)
    return list(Decoder(64, target.read(symbol.address, symbol.size))) if symbol else []


def _loads(code: list[Instruction]) -> Iterator[tuple[int, int, int]]:
    """The register, the base and the offset of each load of a struct's member."""
    for one in code:
        is_load = one.mnemonic == Mnemonic.MOV and one.op1_kind == OpKind.MEMORY
        if is_load and one.memory_index == Register.NONE and one.memory_displacement < _PAGE:
            yield one.op0_register, one.memory_base, one.memory_displacement


def _constants(code: list[Instruction]) -> set[int]:
    kinds = (OpKind.IMMEDIATE8TO64, OpKind.IMMEDIATE8TO32, OpKind.IMMEDIATE64)
    return {one.immediate(1) for one in code if one.op_count == 2 and one.op1_kind in kinds}


def domain_type(target: Target) -> Type | None:
    """`struct domain`, with only the members that lead to its grants."""
    searching = _loads(_code(target, "rcu_lock_domain_by_id"))
    links = {at for register, base, at in searching if register == base}
    freeing = _code(target, "grant_table_destroy")
    table, table_at = next(
        ((x, at) for x, base, at in _loads(freeing) if base == Register.RDI), (0, 0)
    )
    # It frees the shared frames first, so their number is the first member that it reads.
    frames, *others = [at for _, base, at in _loads(freeing) if table and base == table] or [0]
    fits = (
        "domain_hash" in target.symbols
        and len(links) == 1
        and {frames + _SHARED, frames + _ACTIVE} <= set(others)
        and _ACTIVE_PER_PAGE - 1 in _constants(freeing)
        and _FRAME_TABLE in _constants(_code(target, "gnttab_grow_table"))
    )
    return _domain(links.pop(), table_at, frames) if fits else None


def _domain(link: int, table_at: int, frames: int) -> Type:
    new = _Writer()
    u16, u32, u64 = map(new.integer, (2, 4, 8))
    entry = new.struct(
        "active_grant_entry",
        _ACTIVE_ENTRY,
        pin=(u32, 0),
        domid=(u16, 4),
        trans_domain=(u64, 16),
        mfn=(u64, 24),
    )
    active = new.struct("active_frame", _PAGE, entries=(new.array(entry, _ACTIVE_PER_PAGE), 0))
    shared = new.struct("shared_frame", _PAGE, words=(new.array(u64, _PAGE // 8), 0))
    table = new.struct(
        "grant_table",
        frames + _ACTIVE + 8,
        gt_version=(u32, frames + _VERSION),
        max_grant_frames=(u32, frames + _MOST_FRAMES),
        nr_grant_frames=(u32, frames),
        shared_raw=(new.pointer(new.pointer(shared)), frames + _SHARED),
        active=(new.pointer(new.pointer(active)), frames + _ACTIVE),
    )
    domain = new.struct(
        "domain",
        max(link, table_at) + 8,
        domain_id=(u16, 0),
        next_in_hashbucket=(u64, link),
        grant_table=(new.pointer(table), table_at),
    )
    return new.types().resolve(domain)

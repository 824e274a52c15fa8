"""Symbol tables: look-up by name and by address."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rimm_compiler.target import elf
from rimm_compiler.target.elf import Array, Elf, c_string
from rimm_compiler.target.image import Section
from rimm_dsl.errors import ErrorKind, RimmError

ROW = np.dtype(
    [("address", "<u8"), ("size", "<u4"), ("kind", "u1"), ("per_cpu", "?"), ("section", "<i2")]
)
_PER_CPU = ".data..percpu"


class Entry(NamedTuple):
    """A symbol as its source gives it. `size` is 0 and `section` -1 if it does not say."""

    address: int
    kind: str
    name: str
    size: int = 0
    section: int = -1


@dataclass(frozen=True)
class Symbol:
    """`address` is the link address, or in a module the offset in `section`."""

    name: str
    address: int
    size: int
    kind: str
    per_cpu: bool
    section: str

    @property
    def is_function(self) -> bool:
        return self.kind in "tTwW"


def closest(name: str, names: Iterable[str], limit: int = 3) -> list[str]:
    """The names most like `name`, best first."""
    # A near miss keeps one of its thirds, and that test is far quicker than difflib's.
    wanted, third = name.lower(), max(1, len(name) // 3)
    parts = (wanted[:third], wanted[third:-third] or wanted, wanted[-third:])
    near = {
        lowered: other
        for other in names
        if abs(len(other) - len(name)) <= max(3, third)
        and (parts[0] in (lowered := other.lower()) or parts[1] in lowered or parts[2] in lowered)
    }
    return [near[match] for match in difflib.get_close_matches(wanted, near, limit, 0.7)]


def did_you_mean(names: Sequence[str]) -> str:
    return f"Did you mean {' or '.join(names)}?" if names else ""


def elf_entries(file: Elf) -> list[Entry]:
    table, strings = file.symbols()
    entries = []
    for name, info, _, index, value, size in table.tolist():
        if not name or index == elf.UNDEFINED or info & 0xF in (3, 4):
            continue
        if index >= len(file.sections):
            kind, index = "a", -1
        elif not (section := file.sections[index]).flags & elf.ALLOC:
            continue
        elif section.flags & elf.EXECUTE:
            kind = "t"
        else:
            kind = "b" if section.type == elf.NOBITS else "d" if section.flags & elf.WRITE else "r"
        kind = kind.upper() if info >> 4 else kind
        entries.append(Entry(value, kind, c_string(strings, name), size & 0xFFFFFFFF, index))
    return entries


class SymbolTable:
    """Symbols in order of address. `name#2` is the second of those that share a name."""

    def __init__(self, rows: Array, names: list[str], sections: Sequence[str]) -> None:
        self.rows = rows
        self.row_names = names
        self._sections = sections

    @classmethod
    def of_image(cls, entries: list[Entry], sections: Sequence[Section]) -> "SymbolTable":
        entries = sorted(entries, key=lambda entry: entry.address)
        rows = _rows(entries)
        addresses = rows["address"]
        limit = np.append(addresses, addresses[-1:])[np.searchsorted(addresses, addresses, "right")]
        rows["section"] = -1
        for index, section in enumerate(sections):
            inside = (addresses >= section.address) & (addresses < section.end)
            rows["section"][inside] = index
            limit[inside] = np.minimum(limit[inside], np.uint64(section.end))
        gaps = np.where(limit - addresses < 1 << 30, limit - addresses, 0)
        rows["size"] = np.where(rows["size"] > 0, rows["size"], gaps)
        bounds = {e.name: e.address for e in entries if e.name.startswith("__per_cpu_")}
        low, high = bounds.get("__per_cpu_start", 0), bounds.get("__per_cpu_end", 0)
        rows["per_cpu"] = (addresses >= low) & (addresses < high)
        return cls(rows, _names(entries), [s.name for s in sections])

    @classmethod
    def of_module(cls, file: Elf) -> "SymbolTable":
        entries = sorted(elf_entries(file), key=lambda entry: (entry.section, entry.address))
        rows = _rows(entries)
        sections = [section.name for section in file.sections]
        rows["per_cpu"] = [sections[entry.section] == _PER_CPU for entry in entries]
        return cls(rows, _names(entries), sections)

    @cached_property
    def _last(self) -> dict[str, int]:
        return dict(zip(self.row_names, range(len(self)), strict=True))

    @cached_property
    def _earlier(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        shadowed = np.ones(len(self), bool)
        shadowed[list(self._last.values())] = False
        for index in np.flatnonzero(shadowed).tolist():
            found.setdefault(self.row_names[index], []).append(index)
        return found

    @cached_property
    def addresses(self) -> Array:
        return np.ascontiguousarray(self.rows["address"])

    def __len__(self) -> int:
        return len(self.row_names)

    def __contains__(self, name: str) -> bool:
        return bool(self.lookup(name))

    def __getitem__(self, index: int) -> Symbol:
        address, size, kind, per_cpu, section = self.rows[index].item()
        within = self._sections[section] if section >= 0 else ""
        return Symbol(self.row_names[index], address, size, chr(kind), per_cpu, within)

    def __iter__(self) -> Iterator[Symbol]:
        return (self[index] for index in range(len(self)))

    def lookup(self, name: str) -> list[Symbol]:
        """Every symbol of that name."""
        name, chosen, number = name.partition("#")
        if name not in self._last:
            return []
        symbols = [self[index] for index in (*self._earlier.get(name, ()), self._last[name])]
        found = list({(s.section, s.address): s for s in symbols}.values())
        return [s for n, s in enumerate(found, 1) if not chosen or str(n) == number]

    def get(self, name: str) -> Symbol | None:
        """The one symbol of that name. A name that occurs twice is an error."""
        found = self.lookup(name)
        if len(found) > 1:
            lines = [f"  {name}#{n}  {self._place(s)}" for n, s in enumerate(found[:12], 1)]
            lines += [f"  and {len(found) - 12} more"] if len(found) > 12 else []
            raise RimmError(
                f"{len(found)} symbols are named {name}:\n" + "\n".join(lines),
                f'Choose one by its number, as in @"{name}#1".',
            )
        return found[0] if found else None

    def _place(self, symbol: Symbol) -> str:
        """A static symbol lies among those of its source file, so a neighbour tells them apart."""
        index = int(np.flatnonzero(self.addresses == symbol.address)[0])
        before = reversed(self.row_names[max(0, index - 8) : index])
        known = (n for n in before if n not in self._earlier and not n.startswith("__pfx_"))
        neighbour = next(known, "")
        return f"{symbol.address:#x} in {symbol.section}" + (neighbour and f", after {neighbour}")

    def address(self, name: str) -> int:
        if symbol := self.get(name):
            return symbol.address
        cure = did_you_mean(self.suggest(name)) or "If the image lacks symbols, give --symbols."
        raise RimmError(f"there is no symbol {name}", cure, ErrorKind.NOT_FOUND)

    def names(self) -> list[str]:
        return list(self._last)

    def suggest(self, name: str, limit: int = 3) -> list[str]:
        return closest(name, self._last, limit)

    def starting_with(self, prefix: str) -> list[Symbol]:
        return [self[i] for i, name in enumerate(self.row_names) if name.startswith(prefix)]

    def at(self, address: int) -> Symbol | None:
        """The symbol of the image that contains `address`; of aliases, the kernel's first."""
        index = int(np.searchsorted(self.addresses, np.uint64(address), "right")) - 1
        if index < 0:
            return None
        symbol = self[int(np.searchsorted(self.addresses, self.addresses[index]))]
        return symbol if address < symbol.address + max(symbol.size, 1) else None


def _rows(entries: list[Entry]) -> Array:
    return np.array([(e.address, e.size, ord(e.kind), False, e.section) for e in entries], ROW)


def _names(entries: list[Entry]) -> list[str]:
    """Names as in the source. Clang's ThinLTO adds a number to a static name that it shares."""
    return [entry.name.partition(".llvm.")[0] for entry in entries]

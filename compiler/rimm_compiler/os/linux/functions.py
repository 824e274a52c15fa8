"""Where the functions of a kernel or module start, and which words of its data point to one.

BTF has no types for variables. So a word counts as a function pointer if the file gives it a
function's address, or if an instruction stores one in it.
"""

import hashlib
import re
import struct
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rimm_compiler.os.linux.image.target import as_linux
from rimm_compiler.os.linux.modules import Module
from rimm_compiler.paths import cache_dir
from rimm_compiler.target import Target, elf
from rimm_compiler.target.elf import Array, c_string
from rimm_compiler.target.store import Stored, cached, sources_digest
from rimm_dsl.errors import RimmError

# The regions of a module that can be written to at some time, in the order of their numbers.
DATA_PARTS = ("data", "ro_after_init")
_VERSION, _NO_EXIT, _PART_SHIFT = 1, 0xFFFFFFFF, 30
_KERNEL_CODE = (("_stext", "_etext"), ("_sinittext", "_einittext"))
_KERNEL_DATA = (
    ("__start_ro_after_init", "__end_ro_after_init"),
    ("_sdata", "_edata"),
    ("__bss_start", "__bss_stop"),
)
# Padding, and the part of a function that the compiler has moved away from the rest.
_NO_ENTRY = re.compile(r"__(pfx|cfi)_.*|.*\.cold(\.\d+)?")
# A variable that holds the edge of a section is an address, even where a function starts there.
_EDGE = re.compile(r"_[se]?(init)?text|__init_begin|__[a-z_]+_(text|thunk)_(start|end)")
# `movq $function, variable(%rip)`: these bytes, the variable's distance, and the function.
_STORE, _STORE_SIZE = b"\x48\xc7\x05", 11
_ABSOLUTE64, _PC32, _SIGNED32 = 1, 2, 11
_OBJECT, _FUNCTION, _LOCAL = 1, 2, 0
_EXPORT = "__ksymtab_"


@dataclass
class Functions:
    """A place is an offset, and above it the number of its part. `variables` are by place."""

    code_size: int
    entries: Array
    slots: Array
    exit: int = _NO_EXIT
    variables: dict[int, str] = field(default_factory=dict)

    def encode(self) -> bytes:
        """A Bundle section, as `docs/reference/bundle.md` lays it out."""
        places = sorted(self.variables)
        columns = [np.unique(self.entries), np.unique(self.slots), np.array(places)]
        header = struct.pack("<6I", _VERSION, self.code_size, self.exit, *map(len, columns))
        names = "".join(f"{self.variables[place]}\0" for place in places).encode()
        return header + b"".join(column.astype("<u4").tobytes() for column in columns) + names


def slots_in(section: bytes) -> list[int]:
    """The places of a section's function pointers."""
    *_, entries, slots, _ = struct.unpack_from("<6I", section)
    return list(np.frombuffer(section, "<u4", slots, 24 + 4 * entries).tolist())


def _stores(code: bytes) -> Array:
    found = [
        match.start() for match in re.finditer(re.escape(_STORE), code[: len(_STORE) - _STORE_SIZE])
    ]
    return np.array(found, np.int64)


def _spans(target: Target, edges: Iterable[tuple[str, str]]) -> list[range]:
    """The offsets between each pair of symbols that the kernel has."""
    base, pairs = target.link_base, (map(target.symbols.get, pair) for pair in edges)
    return [range(a.address - base, b.address - base) for a, b in pairs if a and b]


def _kernel_entries(target: Target) -> tuple[Array, Array]:
    """The offsets of the functions, and of those of them at which no section starts or ends.

    A symbol's kind does not tell, as some kernels mark their data as code.
    """
    names = target.symbols.row_names
    offsets = (target.symbols.addresses - np.uint64(target.link_base)).view(np.int64)
    is_code = np.zeros(len(offsets), bool)
    for span in _spans(target, _KERNEL_CODE):
        is_code |= (offsets >= span.start) & (offsets < span.stop)
    rows = np.flatnonzero(is_code).tolist()
    entries = offsets[[row for row in rows if not _NO_ENTRY.fullmatch(names[row])]]
    edges = offsets[[row for row in rows if _EDGE.fullmatch(names[row])]]
    return entries, np.setdiff1d(entries, edges)


def _kernel_slots(target: Target, functions: Array) -> Array:
    base = target.link_base
    linked = functions.astype(np.uint64) + np.uint64(base)
    stored = [np.empty(0, np.int64)]
    for span in _spans(target, _KERNEL_CODE):
        code = target.read(base + span.start, len(span))
        at = _stores(code)
        operands = np.frombuffer(code, np.uint8)[at[:, None] + np.arange(len(_STORE), _STORE_SIZE)]
        distance, value = operands.view("<i4").astype(np.int64).T
        places = span.start + at + _STORE_SIZE + distance
        stored.append(places[np.isin(value.astype(np.uint64), linked) & (places % 8 == 0)])
    written, slots = np.concatenate(stored), [np.empty(0, np.int64)]
    for span in _spans(target, _KERNEL_DATA):
        start, end = (span.start + 7) & ~7, span.stop & ~7
        words = np.frombuffer(target.read(base + start, end - start), "<u8")
        given = np.flatnonzero(words)
        slots.append(start + 8 * given[np.isin(words[given], linked)])
        slots.append(written[(written >= start) & (written < end)])
    return np.concatenate(slots)


def kernel_functions(target: Target) -> bytes:
    def build() -> Stored:
        entries, functions = _kernel_entries(target)
        slots = _kernel_slots(target, functions) if target.has_image else functions[:0]
        return Stored({}, {"kernel": memoryview(Functions(target.size, entries, slots).encode())})

    return bytes(cached(_cache_file(target, "kernel"), build).tables["kernel"])


class _ModuleReader:
    """Each place in `imported` is a slot too, if the symbol of that name is a function."""

    def __init__(self, module: Module) -> None:
        self._file = file = module.elf
        self._symbols, self._strings = symbols, _ = file.symbols()
        # Where each section starts in the code, or its place in the data. -1 is neither.
        self._code, self._data = np.full((2, 1 << 16), -1, np.int64)
        code_size = 0
        for index, (region, start) in module.layout.items():
            section = file.sections[index]
            if section.flags & elf.EXECUTE:
                self._code[index], code_size = start, max(code_size, start + section.size)
            elif section.flags & elf.WRITE:
                part = DATA_PARTS.index(region) if region in DATA_PARTS else 0
                self._data[index] = part << _PART_SHIFT | start
        self._values = symbols["value"].view(np.int64)
        in_code = np.flatnonzero((self._code[symbols["section"]] >= 0) & (symbols["name"] > 0))
        names = {index: self._name(index) for index in in_code.tolist()}
        starts = [index for index, name in names.items() if not _NO_ENTRY.fullmatch(name)]
        entries = self._code[symbols["section"][starts]] + self._values[starts]
        self.imported: list[tuple[int, str]] = []
        self.exported = [names[index] for index in starts if symbols["info"][index] >> 4 != _LOCAL]
        # `strip --strip-unneeded` leaves no static function, and then any address may be an entry.
        is_whole = np.any(symbols["info"] == _LOCAL << 4 | _FUNCTION)
        slots = self._slots(entries)
        self.functions = Functions(code_size, entries if is_whole else entries[:0], slots)
        for index, entry in zip(starts, entries.tolist(), strict=True):
            if names[index] == "cleanup_module":
                self.functions.exit = entry

    def _name(self, index: int) -> str:
        return c_string(self._strings, int(self._symbols["name"][index]))

    def _slots(self, entries: Array) -> Array:
        found = [np.empty(0, np.int64)]
        for index, table in self._file.relocations().items():
            section = self._file.sections[index]
            if self._data[index] >= 0:
                table = table[table["type"] == _ABSOLUTE64]
                places = self._data[index] + table["offset"].view(np.int64)
            elif section.flags & elf.EXECUTE:
                places, table = self._stored(self._file.content(section), table)
            else:
                continue
            homes = self._symbols["section"][table["symbol"]]
            offsets = self._code[homes] + self._values[table["symbol"]] + table["addend"]
            is_aligned = places % 8 == 0
            found.append(places[is_aligned & (self._code[homes] >= 0) & np.isin(offsets, entries)])
            is_import = is_aligned & (homes == elf.UNDEFINED) & (table["addend"] == 0)
            names = map(self._name, table["symbol"][is_import].tolist())
            self.imported += zip(places[is_import].tolist(), names, strict=True)
        return np.concatenate(found)

    def _stored(self, code: bytes, table: Array) -> tuple[Array, Array]:
        """The places in the module's data that `code` stores an address in, and its relocation."""
        table = table[np.argsort(table["offset"])]
        offsets = table["offset"].view(np.int64)
        rows = np.flatnonzero(
            np.isin(offsets[:-1] - len(_STORE), _stores(code))
            & (np.diff(offsets) == 4)
            & (table["type"][:-1] == _PC32)
            & (table["type"][1:] == _SIGNED32)
        )
        variables = table[rows]
        starts = self._data[self._symbols["section"][variables["symbol"]]]
        # The distance counts from the end of the instruction, 8 bytes after its own start.
        places = starts + self._values[variables["symbol"]] + variables["addend"] + 8
        return places[starts >= 0], table[rows + 1][starts >= 0]

    def variables(self) -> dict[int, str]:
        symbols = self._symbols
        starts = self._data[symbols["section"]]
        chosen = np.flatnonzero((starts >= 0) & (symbols["info"] & 0xF == _OBJECT)).tolist()
        return {int(starts[index] + self._values[index]): self._name(index) for index in chosen}


def _with_imports(
    functions: Functions, imported: Iterable[int], variables: dict[int, str]
) -> Functions:
    functions.slots = np.append(functions.slots, np.fromiter(imported, np.int64))
    starts = np.array(sorted(variables), np.int64)
    holders = np.searchsorted(starts, functions.slots, "right") - 1
    functions.variables = {at: variables[at] for at in starts[holders[holders >= 0]].tolist()}
    return functions


def module_functions(target: Target) -> dict[str, memoryview]:
    """A section for each module whose file can be read. `module_code` reports the others."""
    files = sorted(target.files.module_files.items())

    def read(file: tuple[str, Path]) -> Module | None:
        try:
            module = Module(*file, as_linux(target).loader, None)
        except RimmError:
            return None
        return module if module.release == target.release else None

    def build() -> Stored:
        names = (x.name.removeprefix(_EXPORT) for x in target.symbols.starting_with(_EXPORT))
        lookup, read_so_far = target.symbols.lookup, {}
        code = range(*map(target.symbols.address, _KERNEL_CODE[0]))
        exported = {x for x in names if {one.address in code for one in lookup(x)} == {True}}
        with ThreadPoolExecutor(2) as pool:
            # A few at a time, as all the files together would take much memory.
            for first in range(0, len(files), 64):
                for module in filter(None, pool.map(read, files[first : first + 64])):
                    try:
                        reader = _ModuleReader(module)
                    except (IndexError, ValueError):
                        continue
                    exported.update(reader.exported)
                    read_so_far[module.name] = reader.functions, reader.imported, reader.variables()
        tables = {}
        for name, (functions, imported, variables) in read_so_far.items():
            slots = (place for place, symbol in imported if symbol in exported)
            tables[name] = memoryview(_with_imports(functions, slots, variables).encode())
        return Stored({}, tables)

    stamps = hashlib.sha256()
    for _, path in files:
        status = path.stat() if path.exists() else None
        stamps.update(
            f"{path.absolute()} {status and (status.st_size, status.st_ctime_ns)}\n".encode()
        )
    return cached(_cache_file(target, stamps.hexdigest()[:16]), build).tables


def _cache_file(target: Target, what: str) -> Path:
    here = Path(__file__)
    sources = sources_digest(here, here.with_name("modules.py"))
    return cache_dir("code") / f"{target.key}-{sources}-{what}.functions"

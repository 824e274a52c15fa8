"""What a module's file vouches for besides its code: read-only data and its `struct module`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rimm_compiler.os.linux.code.forms import Space
from rimm_compiler.os.linux.code.module_unit import ModuleUnit
from rimm_compiler.os.linux.code.reference import PIECE, Data
from rimm_compiler.os.linux.code.unit import FIXUP, fixups
from rimm_compiler.os.linux.modules import Module
from rimm_compiler.target import elf
from rimm_compiler.target.btf import Types
from rimm_compiler.target.elf import Array, c_string

_EXCEPTIONS, _THIS_MODULE = "__ex_table", ".gnu.linkonce.this_module"
# The loader sorts some other tables in place, such as the unwinder's, and a new kernel may bring
# more of that kind. So a section is judged only if it is known to stay as it was linked.
_KEPT = re.compile(
    r"(\.ref|\.exit)?\.rodata.*|\.note\..*|__ksymtab.*|__kcrctab.*|__kflagstab|__param"
    rf"|__tracepoints_(ptrs|strings)|{_EXCEPTIONS}"
)
# The members of `struct module` that say where a table is, with that table and its entries' type.
_TABLES = {
    ("syms", "num_syms"): ("__ksymtab", "kernel_symbol"),
    ("gpl_syms", "num_gpl_syms"): ("__ksymtab_gpl", "kernel_symbol"),
    ("kp", "num_kp"): ("__param", "kernel_param"),
}
_OBJECT = 1


class _Run(NamedTuple):
    """Bytes that lie together. Offsets in `moved` and `names` count from `start`."""

    space: int
    start: int
    content: bytes
    moved: Array
    names: dict[int, str]


class Layouts:
    """What is needed of the kernel's types, looked up once for all its modules."""

    def __init__(self, types: Types) -> None:
        structs = ("module", "exception_table_entry", *(entry for _, entry in _TABLES.values()))
        self.sizes = {name: types.sizeof(name) for name in structs}
        names = (x for pair in (*_TABLES, ("exit",)) for x in pair if types.has(f"module.{x}"))
        self.members = {name: types.field(f"module.{name}") for name in names}


def data_of(module: Module, unit: ModuleUnit, layouts: Layouts) -> Data:
    runs = [*_read_only(module, unit, layouts), *_members(unit, layouts)]
    content = np.frombuffer(b"".join(run.content for run in runs), np.uint8)
    moved, places, done = [np.empty(0, FIXUP)], [np.empty(0, np.int64)], 0
    names: dict[int, str] = {}
    for run in runs:
        run.moved["at"] += done
        moved.append(run.moved)
        names |= {done + at: name for at, name in run.names.items() if at < len(run.content)}
        places.append((int(run.space) << 32) + run.start + np.arange(len(run.content)))
        done += len(run.content)
    return _cut(content, np.concatenate(places), np.concatenate(moved), names)


def _cut(content: Array, places: Array, moved: Array, names: dict[int, str]) -> Data:
    """`places` has each byte's space and offset. A pointer to what the kernel freed is left out."""
    kept, is_freed = np.ones(len(content), bool), moved["space"] == Space.FREED
    for at, width in moved[is_freed][["at", "width"]].tolist():
        kept[at : at + width] = False
    before = np.append(0, np.cumsum(kept))
    moved = moved[~is_freed]
    moved = moved[np.argsort(moved["at"], kind="stable")]
    moved["at"] = before[moved["at"]]

    places = places[kept]
    firsts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
    pieces = np.empty(len(firsts), PIECE)
    pieces["space"], pieces["offset"] = places[firsts] >> 32, places[firsts] & 0xFFFFFFFF
    pieces["length"] = np.diff(firsts, append=len(places))
    shifted = {int(before[at]): names[at] for at in sorted(names)}
    return Data(pieces, content[kept].tobytes(), moved, shifted)


def _read_only(module: Module, unit: ModuleUnit, layouts: Layouts) -> Iterator[_Run]:
    file, names = module.elf, _names(module)
    end: int | None = None
    for index in module.layout:
        section, (space, start) = file.sections[index], unit.place(index)
        if section.flags & (elf.WRITE | elf.EXECUTE) or not section.size:
            continue
        run: _Run | None = None
        if _KEPT.fullmatch(section.name):
            named = {0: section.name} | names.get(index, {})
            run = _Run(space, start, file.content(section), unit.moved_in(index), named)
        if run and section.name == _EXCEPTIONS:
            run = _sorted(run, layouts.sizes["exception_table_entry"])
        # The loader's zeros between two sections let them be measured as one piece.
        if run and end is not None:
            yield _Run(space, end, bytes(start - end), np.empty(0, FIXUP), {})
        end = start + section.size if run else None
        if run:
            yield run


def _names(module: Module) -> dict[int, dict[int, str]]:
    """For each section, its variables and exports by their offsets."""
    symbols, strings = module.elf.symbols()
    sections = enumerate(module.elf.sections)
    # For each section, whether its variables are wanted, and whether all its symbols are.
    wanted = np.zeros((1 << 16, 2), bool)
    for index, x in sections:
        wanted[index] = not x.flags & elf.WRITE, x.name in ("__ksymtab", "__ksymtab_gpl")
    variables, every = wanted[symbols["section"]].T
    chosen = symbols[variables & (symbols["info"] & 0xF == _OBJECT) | every]
    found: dict[int, dict[int, str]] = {}
    for name, section, value, size in chosen[["name", "section", "value", "size"]].tolist():
        if name:
            names = found.setdefault(section, {})
            names[value] = c_string(strings, name)
            # What follows a variable, such as strings, must not go by its name.
            names.setdefault(value + size, "")
    return found


def _sorted(table: _Run, size: int) -> _Run | None:
    """The exception table in the loader's order. None if that depends on where init code lay."""
    moved = table.moved
    keys = np.sort(moved[moved["at"] % size == 0], order="offset")
    is_plain = len(keys) * size == len(table.content) and np.all(keys["space"] == Space.TEXT)
    if not is_plain or np.any(np.diff(keys["offset"]) == 0):
        return None
    order = keys["at"] // size
    moved["at"] = np.argsort(order)[moved["at"] // size] * size + moved["at"] % size
    entries = np.frombuffer(table.content, np.uint8).reshape(-1, size)
    return table._replace(content=entries[order].tobytes())


def _members(unit: ModuleUnit, layouts: Layouts) -> list[_Run]:
    """Those through which the kernel finds the module's exports, parameters and exit function."""
    own = unit.index_of(_THIS_MODULE)
    if own is None or unit.file.sections[own].size != layouts.sizes["module"]:
        return []
    space, start = unit.place(own)

    def member(name: str, number: int = 0, to: tuple[int, int] | None = None) -> _Run:
        field, rows = layouts.members[name], np.empty(0, FIXUP)
        if to:
            rows = fixups(np.zeros(1, np.int64), 8, False, to[0], np.array([to[1]]))
        content = number.to_bytes(field.size, "little")
        return _Run(space, start + field.offset, content, rows, {0: f"__this_module.{name}"})

    runs = []
    for (pointer, count), (table, entry) in _TABLES.items():
        if pointer in layouts.members:
            index = unit.index_of(table)
            runs.append(member(pointer, to=None if index is None else unit.place(index)))
            runs.append(member(count, len(unit.table(table)) // layouts.sizes[entry]))
    if field := layouts.members.get("exit"):
        moved = unit.moved_in(own)
        targets = moved[moved["at"] == field.offset][["space", "offset"]].tolist()
        runs.append(member("exit", to=next(iter(targets), None)))
    return sorted(runs, key=lambda run: run.start)

"""A module's code as the loader would lay it out, with its addresses left open."""

import re
from collections.abc import Callable

import numpy as np

from rimm_compiler.os.linux.code.forms import NotUnderstood, Space
from rimm_compiler.os.linux.code.unit import FIXUP, Unit, fixups, note_function
from rimm_compiler.os.linux.modules import Module
from rimm_compiler.target import elf
from rimm_compiler.target.elf import Array, c_string

SPACES = {
    "core": Space.TEXT,
    "text": Space.TEXT,
    "rodata": Space.RODATA,
    "ro_after_init": Space.RO_AFTER_INIT,
    "data": Space.DATA,
}
_NONE, ABSOLUTE64, _PC32, _PLT32, _ABSOLUTE32, _SIGNED32, _PC64 = 0, 1, 2, 4, 10, 11, 24
_EXPORT = "__ksymtab_"
_PAGE = 4096
# A live patch may use any symbol, of the kernel or of a module. Its own are in this section.
_LIVE_PATCH = 0xFF20
_OF_THE_KERNEL = re.compile(r"\.klp\.sym\.vmlinux\.(.+),(\d+)")

FindSymbol = Callable[[str, int], tuple[int, int] | None]


class ModuleUnit(Unit):
    """`kernel_exports` gives the space and offset of each symbol that the kernel exports.

    `find` gives those of any other, by its name and its position among its namesakes.
    """

    def __init__(
        self, module: Module, kernel_exports: dict[str, tuple[int, int]], find: FindSymbol
    ) -> None:
        self.file = file = module.elf
        self.imports: list[str] = []
        self.exports: dict[str, tuple[int, int]] = {}
        self._indexes = {section.name: index for index, section in enumerate(file.sections)}
        self._relocations = file.relocations()
        names = self._resolve(module, kernel_exports)
        # One of another module's is known only once that is loaded, so any address passes for it.
        for index in np.flatnonzero(file.symbols()[0]["section"] == _LIVE_PATCH).tolist():
            if parts := _OF_THE_KERNEL.fullmatch(names[index]):
                if not (place := find(parts[1], int(parts[2]))):
                    raise NotUnderstood(
                        f"it uses {parts[1]}, and the kernel has no one such symbol"
                    )
                self._space[index], self._offset[index] = place

        code = {
            i: p.offset for i, p in module.layout.items() if file.sections[i].flags & elf.EXECUTE
        }
        end = max((start + file.sections[index].size for index, start in code.items()), default=0)
        content, moved = np.zeros(end + -end % _PAGE, np.uint8), [np.empty(0, FIXUP)]
        for index, start in code.items():
            section = file.sections[index]
            content[start : start + section.size] = np.frombuffer(file.content(section), np.uint8)
            if index in self._relocations:
                moved.append(self._link(content, start, self._relocations[index]))
        super().__init__(Space.TEXT, content, len(content), np.concatenate(moved))

        in_code = np.isin(file.symbols()[0]["section"], list(code))
        for index in np.flatnonzero(in_code).tolist():
            if names[index]:
                note_function(self, int(self._offset[index]), names[index])

    def _resolve(self, module: Module, kernel_exports: dict[str, tuple[int, int]]) -> list[str]:
        """Give each ELF symbol its space and offset, and return their names."""
        symbols, strings = self.file.symbols()
        spaces, starts = np.full(1 << 16, Space.FREED, np.uint16), np.zeros(1 << 16, np.int64)
        spaces[elf.ABSOLUTE] = Space.ABSOLUTE
        for index, place in module.layout.items():
            spaces[index], starts[index] = SPACES[place.region], place.offset
        if per_cpu := self._indexes.get(".data..percpu"):
            spaces[per_cpu] = Space.PER_CPU
        self._spaces, self._starts = spaces, starts
        self._space = spaces[symbols["section"]]
        self._offset = starts[symbols["section"]] + symbols["value"].view(np.int64)

        names = [c_string(strings, at) for at in symbols["name"].tolist()]
        for index in np.flatnonzero(symbols["section"] == elf.UNDEFINED)[1:].tolist():
            if (found := kernel_exports.get(names[index])) is None:
                found = (Space.IMPORTS + len(self.imports), 0)
                self.imports.append(names[index])
            self._space[index], self._offset[index] = found
        exported = {name[len(_EXPORT) :] for name in names if name.startswith(_EXPORT)}
        for index in np.flatnonzero(symbols["info"] >> 4).tolist():
            if names[index] in exported:
                self.exports[names[index]] = (int(self._space[index]), int(self._offset[index]))
        return names

    def index_of(self, section: str) -> int | None:
        return self._indexes.get(section)

    def place(self, index: int) -> tuple[int, int]:
        """The space and offset of a section."""
        return int(self._spaces[index]), int(self._starts[index])

    def moved_in(self, index: int) -> Array:
        """The fixups of a section of data, from its own start."""
        table = self._relocations.get(index)
        return np.empty(0, FIXUP) if table is None else self._fixups(0, table)

    def _fixups(self, start: int, table: Array) -> Array:
        table = table[table["type"] != _NONE]
        kind = table["type"]
        if odd := set(kind.tolist()) - {ABSOLUTE64, _PC32, _PLT32, _ABSOLUTE32, _SIGNED32, _PC64}:
            raise NotUnderstood(f"it has relocations of the unknown type {min(odd)}")
        width = np.where((kind == ABSOLUTE64) | (kind == _PC64), 8, 4)
        relative = (kind == _PC32) | (kind == _PLT32) | (kind == _PC64)
        offset = self._offset[table["symbol"]] + table["addend"] + width * relative
        at = start + table["offset"].view(np.int64)
        return fixups(at, width, relative, self._space[table["symbol"]], offset)

    def _link(self, content: Array, start: int, table: Array) -> Array:
        """Make the relocations that stay within the code, and return the others."""
        rows = self._fixups(start, table)
        at, offset = rows["at"], rows["offset"]
        inner = rows["relative"] & (rows["width"] == 4) & (rows["space"] == Space.TEXT)
        distance = (offset[inner] - at[inner] - 4).astype("<i4")
        content[at[inner, None] + np.arange(4)] = distance.view(np.uint8).reshape(-1, 4)
        outer: Array = rows[~inner]
        return outer

    def table(self, name: str) -> bytes:
        index = self._indexes.get(name)
        return self.file.content(self.file.sections[index]) if index else b""

    def pointers(self, name: str, stride: int, field: int, relative: bool) -> tuple[Array, Array]:
        count = len(self.entries(name, stride))
        space, offset = np.full(count, Space.FREED), np.zeros(count, np.int64)
        if count and (table := self._relocations.get(self._indexes[name])) is not None:
            table = table[table["offset"] % stride == field]
            rows = table["offset"] // stride
            space[rows] = self._space[table["symbol"]]
            offset[rows] = self._offset[table["symbol"]] + table["addend"]
        return space, offset

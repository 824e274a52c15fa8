"""Lists the function pointers of a snapshot, without asking which of them a Check looks at.

The packs say only which objects their walks reach. The pointers in those come from BTF, and those
in variables from DWARF. Where no type is known, a word counts if it holds a function's address.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from rimm_compiler import api
from rimm_compiler.language import LANGUAGE
from rimm_compiler.library.walks.steps import records
from rimm_compiler.library.walks.values import WalkValue
from rimm_compiler.lowering.checks import lower_check
from rimm_compiler.lowering.lowerer import Lowerer
from rimm_compiler.lowering.units import Linker
from rimm_compiler.pack import shipped_pack
from rimm_compiler.plugins import load_catalog
from rimm_compiler.query.rows import run_to
from rimm_dsl import syntax, values

KERNEL_DATA = {
    "read-only data": [("__start_rodata", "__end_rodata")],
    "kernel variables": [("_sdata", "_edata"), ("__bss_start", "__bss_stop")],
}
KERNEL_CODE = [("_stext", "_etext"), ("_sinittext", "_einittext")]
PER_CPU, OF_MODULES, OF_WALKS = "per-CPU variables", "modules' data", "objects that walks reach"
# These hold what functions have left behind, and no pointer that anything calls.
NOT_VARIABLES = {"init_stack", "irq_stack_backing_store", "exception_stacks", "entry_stack_storage"}
# Boot gives what follows this label to the page allocator.
NOT_VARIABLES.add("__start_bss_decrypted_unused")


class Pointer(NamedTuple):
    address: int
    home: str
    name: str
    is_null: bool


@cache
def typed_pointers(held):
    """Each function pointer in a type of BTF: its offset, its path, and if it is in a union."""
    if held.kind == "pointer":
        return [(0, "", False)] if held.target.kind == "function" else []
    if held.kind == "array":
        inner, size = typed_pointers(held.target), held.target.size
        return [(n * size + at, *rest) for at, *rest in inner for n in range(held.count)]
    found = []
    for member in held.members:
        for at, path, shared in typed_pointers(member.type):
            at += member.offset
            sharers = sum(0 <= at - other.offset < other.size for other in held.members)
            found.append((at, f".{member.name}{path}", shared or sharers > 1))
    return found


def walks_of(packs, target):
    """Each walk that a Check of the packs measures, and each that one of those is nested in."""
    context, found = Lowerer(LANGUAGE, target, load_catalog()), {}
    linker = Linker(context, list(map(api.find_pack, packs)), shipped_pack)
    units = linker.link()
    linker.unroll()
    blocks = (x for unit in units for x in unit.blocks if isinstance(x.node, syntax.Check))
    calls = filter(None, (lower_check(context, block).call for block in blocks))
    given = (x for call in calls for value in call.values.values() for x in values.flatten(value))
    for over in (value for value in given if isinstance(value, WalkValue)):
        for depth, held in enumerate(over.types):
            if held and typed_pointers(held) and depth not in over.walk.repeated:
                found[over.walk.outer(depth)] = held
    return found


class Census:
    """`definitions` and `machine` are those of a connection to the snapshot."""

    def __init__(self, memory, definitions, machine, debug=None):
        self._memory, self._machine, self._debug = memory, machine, debug
        self._context, _ = definitions.scope()
        self._target = target = definitions.target
        self._slide = machine.base - target.link_base
        self._modules = list(self._loaded())
        at = target.symbols.addresses
        edges = [map(target.symbols.address, pair) for pair in KERNEL_CODE]
        self._functions = {
            address + self._slide
            for start, end in edges
            for address in at[(at >= start) & (at < end)].tolist()
        }
        for _, placed in self._modules:
            self._functions.update(address for address, x in placed if x.is_function)
        self._sorted = np.array(sorted(self._functions), np.uint64)

    def _loaded(self):
        """Each module that has a file, with its symbols and their addresses."""
        types, read = self._target.types, self._memory.pointer
        head = self._target.symbols.address("modules") + self._slide
        link = read(head)
        while link != head:
            start, link = link - types.offsetof("module.list"), read(link)
            name = self._memory.read(start + types.offsetof("module.name"), 56).split(b"\0")[0]
            if not (module := self._target.module(name.decode())):
                continue
            sections = {}
            for index, (region, offset) in module.layout.items():
                number = types.enum_value(f"MOD_{region.upper()}")
                part = "core_layout" if region == "core" else f"mem[{number}]"
                base = read(start + types.offsetof(f"module.{part}.base"))
                sections[module.elf.sections[index].name] = base + offset
            kept = (x for x in module.symbols if x.section in sections)
            yield module.name, [(sections[x.section] + x.address, x) for x in kept]

    def _of_type(self, address, pointers, home, name):
        """A word counts if it leads to a function, or is null and lies in no union."""
        for at, path, shared in pointers:
            word = self._memory.pointer(address + at)
            is_there = (address + at) % 8 == 0 and self._memory.is_mapped(address + at)
            if is_there and (word in self._functions or not (word or shared)):
                yield Pointer(address + at, home, name + path, not word)

    def _of_variable(self, address, symbol, home, module=""):
        name = f"{module}::{symbol.name}" if module else symbol.name
        typed = self._debug.pointers(module, symbol) if self._debug else None
        # The start of a module's code is a function's address too, and is no function pointer.
        if symbol.name == "__this_module":
            typed = typed_pointers(self._target.types.find("module"))
        if typed is not None:
            yield from self._of_type(address, typed, home, name)
        elif symbol.size >= 8 and address % 8 == 0 and symbol.name not in NOT_VARIABLES:
            words = np.frombuffer(self._memory.read(address, symbol.size & ~7), "<u8")
            near = self._sorted[np.searchsorted(self._sorted[:-1], words)]
            for index in np.flatnonzero(near == words).tolist():
                yield Pointer(address + 8 * index, home, name, False)

    def _variables(self):
        symbols = self._target.symbols
        for home, spans in KERNEL_DATA.items():
            for start, end in (map(symbols.address, pair) for pair in spans):
                inside = (symbols.addresses >= start) & (symbols.addresses < end)
                rows = np.flatnonzero(inside & ~symbols.rows["per_cpu"]).tolist()
                # A label may share a variable's address. Labels start with two underscores.
                ranked = sorted(map(symbols.__getitem__, rows), key=lambda x: self._rank(x.name))
                for symbol in {x.address: x for x in ranked}.values():
                    yield from self._of_variable(symbol.address + self._slide, symbol, home)
        offsets = symbols.address("__per_cpu_offset") + self._slide
        for cpu in range(len(self._memory.cpus)):
            for symbol in map(
                symbols.__getitem__, np.flatnonzero(symbols.rows["per_cpu"]).tolist()
            ):
                linked = symbol.address + (self._slide if symbol.address >> 63 else 0)
                address = (linked + self._memory.pointer(offsets + 8 * cpu)) % (1 << 64)
                yield from self._of_variable(address, symbol, PER_CPU)
        for name, placed in self._modules:
            for address, symbol in (one for one in placed if not one[1].is_function):
                yield from self._of_variable(address, symbol, OF_MODULES, name)

    @staticmethod
    def _rank(name):
        return name in NOT_VARIABLES, not name.startswith("__")

    def _objects(self, packs):
        seen = set()
        for walk, held in walks_of(packs, self._target).items():
            runs = run_to(self._context, self._machine, records(self._context, walk))
            for address in {record.key for run in runs for record in run.records}:
                if (address, held) not in seen:
                    seen.add((address, held))
                    yield from self._of_type(address, typed_pointers(held), OF_WALKS, held.name)

    def pointers(self, packs):
        """In order of address. One that lies in a variable counts as that variable's."""
        found = {pointer.address: pointer for pointer in self._objects(packs)}
        found |= {pointer.address: pointer for pointer in self._variables()}
        return sorted(found.values())

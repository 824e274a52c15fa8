"""Builds the References of a kernel and of its modules, once, and keeps them in the cache."""

import hashlib
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rimm_compiler.cores import map_on_cores
from rimm_compiler.os.linux.code import alternatives, idt
from rimm_compiler.os.linux.code.forms import NotUnderstood, Shape, Space
from rimm_compiler.os.linux.code.module_data import Layouts, data_of
from rimm_compiler.os.linux.code.module_unit import ModuleUnit
from rimm_compiler.os.linux.code.reference import Reference
from rimm_compiler.os.linux.code.shapes import Shapes
from rimm_compiler.os.linux.code.sites import TABLES, Sites, add_freed_references, read_tables
from rimm_compiler.os.linux.code.strings import add_split_strings
from rimm_compiler.os.linux.code.survey import refuse_unknown_tables
from rimm_compiler.os.linux.code.unit import KernelUnit, Unit
from rimm_compiler.os.linux.image.target import as_linux
from rimm_compiler.os.linux.modules import Module
from rimm_compiler.paths import cache_dir
from rimm_compiler.target import Target
from rimm_compiler.target.store import Stored, cached, sources_digest
from rimm_dsl.errors import RimmError

_EXPORT = "__ksymtab_"


class Builder:
    """Raises NotUnderstood if the kernel's own tables cannot be read."""

    def __init__(self, target: Target) -> None:
        if target.os != "linux" or not target.section(".text"):
            raise NotUnderstood("only the patch sites of a Linux image are known")
        if target.missing_symbol_hint():
            raise NotUnderstood("it has no data symbols, so give its System.map with --symbols")
        self._target = target
        self._unit = KernelUnit(target)
        self._shapes = Shapes(target, self._unit)
        self._loaded = [s for s in target.sections if s.address >= target.link_base]
        self._known: dict[object, Shape] = {}

    @cached_property
    def _entry_size(self) -> int:
        section = self._target.section(".altinstr_replacement")
        start = section.address - self._target.link_base if section else 0
        replacements = range(start, start + (section.size if section else 0))
        return alternatives.entry_size(self._unit, replacements)

    def _sites(self, unit: Unit, section_names: list[str]) -> Sites:
        sites = read_tables(unit, self._shapes, section_names)
        alternatives.Alternatives(sites, self._shapes, self._known).add(self._entry_size)
        return sites

    def kernel(self) -> tuple[Reference, list[range]]:
        """The Reference, and the offsets that the image vouches for."""
        target, unit = self._target, self._unit
        inside = [s for s in self._loaded if s.end <= target.link_base + target.size]
        refuse_unknown_tables(unit, [s.name for s in inside if not (s.executable or s.writable)])
        reference, data = self._with_data(self._sites(unit, [s.name for s in target.sections]))
        listed = (table for table in reversed(TABLES) if unit.table(table))
        reference.tables = {kind: table for table in listed for kind in TABLES[table]}
        return reference, [range(unit.text_end), *data]

    def kernel_data(self) -> tuple[Reference, list[range]]:
        """The same without the text, for a kernel whose patch sites are not understood."""
        return self._with_data(Sites(self._unit))

    def _with_data(self, sites: Sites) -> tuple[Reference, list[range]]:
        target, unit, find = self._target, self._unit, self._shapes.find
        gates = idt.add_gates(sites, target)
        bounds = find(
            "__start_rodata", "__start_ro_after_init", "__end_ro_after_init", "__end_rodata"
        )
        if len(bounds) == 4:
            # The rest of the last page is in no section, and keeps what the decompressor left.
            ends = (section.end - target.link_base for section in self._loaded)
            bounds[3] = max(end for end in ends if end <= bounds[3])
        data = [range(*bounds[:2]), range(*bounds[2:])] if len(bounds) == 4 else []
        for span in data[:1]:
            add_split_strings(sites, span)
        at = sites.rows["at"]
        kept = at < unit.text_end
        for span in (*data[:1], gates):
            kept |= (at >= span.start) & (at < span.stop)
        size = max([unit.text_end, *bounds])
        reference = Reference.of(sites, self._shapes.kernel_pads, size, kept)
        return reference, [span for span in (*data, gates) if span]

    @cached_property
    def _exports(self) -> dict[str, tuple[int, int]]:
        symbols, found = self._target.symbols, {}
        for export in symbols.starting_with(_EXPORT):
            name = export.name[len(_EXPORT) :]
            # A static symbol may share the name, but never the capital of a global one.
            for symbol in sorted(symbols.lookup(name), key=lambda s: s.kind.isupper())[-1:]:
                found[name] = self._place(symbol.address)
        return found

    @cached_property
    def _layouts(self) -> Layouts | None:
        target = self._target
        return (
            Layouts(target.types) if target.has_types and target.types.has("module.list") else None
        )

    def _patched_symbol(self, name: str, position: int) -> tuple[int, int] | None:
        """Any symbol of the kernel, as a live patch names it. Position 0 is that of a lone one."""
        namesakes = sorted(symbol.address for symbol in self._target.symbols.lookup(name))
        chosen = namesakes[position - 1 : position] if position else namesakes
        return self._place(chosen[0]) if len(chosen) == 1 else None

    def _place(self, address: int) -> tuple[int, int]:
        base = self._target.link_base
        return (int(Space.KERNEL), address - base) if address >= base else (Space.ABSOLUTE, address)

    def module(self, module: Module) -> Reference:
        unit = ModuleUnit(module, self._exports, self._patched_symbol)
        names = [section.name for section in module.sections]
        refuse_unknown_tables(unit, [n for n in names if n.endswith("_sites") and n not in TABLES])
        sites = self._sites(unit, names)
        add_freed_references(sites)
        kept = np.ones(len(sites.rows), bool)
        reference = Reference.of(sites, self._shapes.pads(unit), unit.text_end, kept)
        reference.imports, reference.exports = unit.imports, unit.exports
        reference.data = data_of(module, unit, self._layouts) if self._layouts else None
        return reference


def cache_file(target: Target, what: str) -> Path:
    here = Path(__file__).parent
    sources = sources_digest(here, here.with_name("modules.py"))
    return cache_dir("code") / f"{target.key}-{sources}-{what}.code"


def kernel_reference(target: Target) -> Stored:
    """The table `kernel`. With the fact `problem`, it is absent or vouches for no text."""

    def build() -> Stored:
        facts: dict[str, Any] = {"parts": []}
        try:
            builder = Builder(target)
            try:
                reference, vouched = builder.kernel()
            except NotUnderstood as problem:
                facts["problem"] = str(problem)
                reference, vouched = builder.kernel_data()
        except NotUnderstood as problem:
            return Stored(facts | {"problem": str(problem)}, {})
        facts["parts"] = [
            {"start": span.start, "end": span.stop, "sites": reference.site_counts(span)}
            for span in vouched
        ]
        facts["unvalidated"] = reference.unvalidated()
        return Stored(facts, {"kernel": memoryview(reference.encode())})

    return cached(cache_file(target, "kernel"), build)


class _Built(NamedTuple):
    table: bytes
    counts: dict[str, int]


def _build_module(builder: Builder, target: Target, file: tuple[str, Path]) -> _Built | str:
    """A module's table, or why it has none."""
    name, path = file
    try:
        module = Module(name, path, as_linux(target).loader, None)
    except RimmError as error:
        return error.cause
    if module.release != target.release:
        return f"{path.name} is built for {module.release}"
    try:
        reference = builder.module(module)
    except NotUnderstood as problem:
        return str(problem)
    except (IndexError, ValueError):
        return f"{path.name} is damaged"
    data = len(reference.data.content) if reference.data else 0
    counts = {"bytes": len(reference.content), "data": data, "unvalidated": reference.unvalidated()}
    return _Built(reference.encode(), counts)


def module_references(target: Target) -> Stored:
    """A table for each module, or else an entry in the fact `problems`."""
    files = sorted(target.files.module_files.items())

    def build() -> Stored:
        each, tables = map_on_cores(partial(_build_module, Builder(target), target), files), {}
        facts: dict[str, Any] = {"problems": {}, "bytes": 0, "unvalidated": 0, "data": 0}
        for (name, _), built in zip(files, each, strict=True):
            if isinstance(built, str):
                facts["problems"][name] = built
            else:
                tables[name] = memoryview(built.table)
                facts |= {key: facts[key] + count for key, count in built.counts.items()}
        return Stored(facts, tables)

    stamps = hashlib.sha256()
    for _, path in files:
        status = path.stat() if path.exists() else None
        stamps.update(
            f"{path.absolute()} {status and (status.st_size, status.st_ctime_ns)}\n".encode()
        )
    return cached(cache_file(target, stamps.hexdigest()[:16]), build)

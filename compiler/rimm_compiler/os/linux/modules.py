"""Loadable modules: their files, symbols and types, and where the loader puts their sections."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rimm_compiler import inputs
from rimm_compiler.target import elf
from rimm_compiler.target.btf import Types
from rimm_compiler.target.compression import MAX_DECOMPRESSED, decompress
from rimm_compiler.target.elf import Elf, ElfSection
from rimm_compiler.target.image import Section
from rimm_compiler.target.symbols import Symbol, SymbolTable, did_you_mean
from rimm_dsl.errors import RimmError

REGIONS = ("text", "rodata", "ro_after_init", "data")
_FILE = re.compile(r"(.+)\.ko(\.xz|\.gz|\.zst)?")
_NOT_KEPT = (".modinfo", "__versions", "__version_ext_crcs", "__version_ext_names", ".data..percpu")
_RO_AFTER_INIT = (".data..ro_after_init", "__jump_table")
_PAGE = 4096


class Loader(NamedTuple):
    """What decides the layout of a module in one kernel."""

    separate_regions: bool
    keeps_exit_code: bool
    ro_after_init: tuple[str, ...] = _RO_AFTER_INIT

    @classmethod
    def of(cls, symbols: SymbolTable, types: Types | None) -> "Loader":
        # The function and the third section came together.
        later = (".static_call_sites",) if "module_mark_ro_after_init" in symbols else ()
        return cls(
            separate_regions=types is not None and types.has("module.mem"),
            keeps_exit_code="try_module_get" in symbols,
            ro_after_init=_RO_AFTER_INIT + later,
        )


class Place(NamedTuple):
    region: str
    offset: int


def module_name(name: str) -> str:
    return name.replace("-", "_")


def find_module_files(folder: Path) -> dict[str, Path]:
    """Every module under `folder`. As with depmod, one in `updates/` wins."""
    inputs.note_tree(folder)
    found: dict[str, Path] = {}
    for parent, folders, files in os.walk(folder):
        folders.sort(key=lambda name: (name != "updates", name))
        for file in sorted(files):
            if match := _FILE.fullmatch(file):
                found.setdefault(module_name(match[1]), Path(parent, file))
    return found


def read_module(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_DECOMPRESSED:
            raise RimmError(f"{path} is over the limit of 512 MiB", "Strip it, with strip -g.")
        return bytes(decompress(path.read_bytes(), str(path)))
    except OSError as error:
        raise RimmError(f"cannot read {path}: {error.strerror}", "Check its path.") from error


def module_info(file: Elf) -> dict[str, str]:
    section = file.section(".modinfo")
    text = file.content(section).decode("utf-8", "replace") if section else ""
    return dict(item.split("=", 1) for item in text.split("\0") if "=" in item)


def identify(path: Path) -> tuple[str, str]:
    """The name that a module's file gives it, and the release that it was built for."""
    info = module_info(Elf(read_module(path), str(path)))
    if not {"name", "vermagic"} <= info.keys():
        raise RimmError(f"{path} is not a kernel module", "Give the module's .ko file.")
    return module_name(info["name"]), info["vermagic"].partition(" ")[0]


def module_dependencies(path: Path) -> list[str]:
    depends = module_info(Elf(read_module(path), str(path))).get("depends", "")
    return [module_name(name) for name in depends.split(",") if name]


def _region(section: ElfSection, loader: Loader) -> str | None:
    discarded = (".init",) if loader.keeps_exit_code else (".init", ".exit")
    if not section.flags & elf.ALLOC or section.name in _NOT_KEPT:
        return None
    if section.name.startswith(discarded):
        return None
    if section.flags & elf.EXECUTE:
        return "text"
    if not section.flags & elf.WRITE:
        return "rodata"
    return "ro_after_init" if section.name in loader.ro_after_init else "data"


class Module:
    def __init__(self, name: str, path: Path, loader: Loader, kernel_types: Types | None) -> None:
        self.name = name
        self.path = path
        self.elf = Elf(read_module(path), str(path))
        self.release = module_info(self.elf).get("vermagic", "").partition(" ")[0]
        self._loader = loader
        self._kernel_types = kernel_types

    @cached_property
    def symbols(self) -> SymbolTable:
        return SymbolTable.of_module(self.elf)

    @cached_property
    def sections(self) -> tuple[Section, ...]:
        return tuple(
            Section(s.name, 0, s.size, bool(s.flags & elf.WRITE), bool(s.flags & elf.EXECUTE))
            for s in self.elf.sections
            if s.flags & elf.ALLOC
        )

    @cached_property
    def types(self) -> Types:
        """The module's own types and the kernel's."""
        if not self._kernel_types:
            raise RimmError(
                f"the types of {self.name} build on the kernel's, and it has no BTF",
                "Use a kernel built with CONFIG_DEBUG_INFO_BTF, or write offsets as numbers.",
            )
        if not (section := self.elf.section(".BTF")):
            return self._kernel_types
        # A module built outside the tree may carry the part of the kernel's types that it needs.
        distilled = self.elf.section(".BTF.base")
        base = Types(self.elf.content(distilled)) if distilled else self._kernel_types
        return Types(self.elf.content(section), base=base)

    @cached_property
    def layout(self) -> dict[int, Place]:
        """Where each section that outlives loading goes, by its index."""
        places, end = {}, 0
        regions = [_region(section, self._loader) for section in self.elf.sections]
        for region in REGIONS:
            end = 0 if self._loader.separate_regions else -(-end // _PAGE) * _PAGE
            for index, section in enumerate(self.elf.sections):
                if regions[index] == region:
                    start = end + -end % max(section.align, 1)
                    places[index] = Place(
                        region if self._loader.separate_regions else "core", start
                    )
                    end = start + section.size
        return places

    def locate(self, name: str) -> Place:
        """A symbol's offset from the base of its region; of `core`, if the kernel has but one."""
        if not (symbol := self.symbols.get(name)):
            suggestion = did_you_mean(self.symbols.suggest(name))
            raise RimmError(f"{self.name} has no symbol {name}", suggestion)
        for index, place in self.layout.items():
            if self.elf.sections[index].name == symbol.section:
                return Place(place.region, place.offset + symbol.address)
        raise RimmError(
            f"{name} is in {symbol.section}, which is not kept with the loaded module {self.name}",
            "Measure a symbol in the module's code or data.",
        )

    @cached_property
    def _placed(self) -> list[tuple[Place, Symbol]]:
        sections = {self.elf.sections[index].name: place for index, place in self.layout.items()}
        return [
            (Place(place.region, place.offset + symbol.address), symbol)
            for symbol in self.symbols
            if (place := sections.get(symbol.section))
        ]

    def symbol_at(self, region: str, offset: int) -> tuple[str, int] | None:
        region = region or ("text" if self._loader.separate_regions else "core")
        for place, symbol in self._placed:
            if place.region == region and 0 <= offset - place.offset < symbol.size:
                return symbol.name, offset - place.offset
        return None

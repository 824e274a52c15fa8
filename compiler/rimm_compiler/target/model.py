"""The Target: what the compiler knows of one build."""

from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from rimm_compiler.target.btf import Types
from rimm_compiler.target.files import KernelFiles
from rimm_compiler.target.image import Relocations, Section
from rimm_compiler.target.store import Stored
from rimm_compiler.target.symbols import ROW, SymbolTable
from rimm_dsl.errors import ErrorKind, RimmError


class Module(Protocol):
    """Code that the running system loads from a file of its own."""

    @property
    def name(self) -> str: ...

    @property
    def symbols(self) -> SymbolTable: ...

    @property
    def types(self) -> Types: ...

    def locate(self, name: str) -> tuple[str, int]:
        """The region of the loaded module that holds a symbol, and its offset there."""

    def symbol_at(self, region: str, offset: int) -> tuple[str, int] | None:
        """The symbol there, and how far into it that is. The region "" starts with the code."""


class Target:
    """Addresses are link addresses: a node adds its own base and subtracts `link_base`.

    `id` is the SHA-256 of the image file. `key` also covers the symbol and type files.
    """

    # The symbols around the data that the running system keeps read-only, whatever the file says.
    protected: ClassVar[tuple[str, str]]

    def __init__(self, key: str, stored: Stored, files: KernelFiles) -> None:
        facts, self._tables = stored.facts, stored.tables
        self.key = key
        self.id: str = facts["id"]
        self.os: str = facts["os"]
        self.release: str = facts["release"]
        self.name = f"{self.os.title()} {self.release}".strip()
        self.banner: bytes = facts["banner"].encode()
        self.link_base: int = facts["link_base"]
        self.size: int = facts["size"]
        self.align: int = facts["align"]
        self.sections = tuple(Section(*row) for row in facts["sections"])
        self.files = files
        self.memory = self._tables["memory"]
        self.has_image = len(self.memory) > 0
        self.has_types = len(self._tables["btf_index"]) > 0

    def __repr__(self) -> str:
        return f"<Target {self.name}>"

    @cached_property
    def symbols(self) -> SymbolTable:
        rows = np.frombuffer(self._tables["symbols"], ROW)
        names = str(self._tables["names"], "utf-8").split("\n")
        return SymbolTable(rows, names, [section.name for section in self.sections])

    @cached_property
    def relocations(self) -> Relocations:
        names = ("add32", "subtract32", "add64")
        return Relocations(*(np.frombuffer(self._tables[name], "<u4") for name in names))

    @cached_property
    def types(self) -> Types:
        if not self.has_types:
            raise RimmError(
                f"{self.name} has no BTF, so the layout of its types is unknown",
                "Give its BTF or debug vmlinux with --types, use a kernel built with "
                "CONFIG_DEBUG_INFO_BTF, or write the offset as a number.",
                ErrorKind.NOT_FOUND,
            )
        index = np.frombuffer(self._tables["btf_index"], "<u4")
        return Types(self._tables["btf"].tobytes(), index)

    def missing_symbol_hint(self) -> str:
        """Why a symbol that ought to exist may be absent, if there is a reason."""
        return ""

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def read(self, address: int, length: int) -> bytes:
        """The image's bytes, before relocation and before the kernel has run."""
        if not self.has_image:
            raise RimmError(
                "a map file holds no code or data",
                "Give the image with --kernel and the map with --symbols.",
                ErrorKind.NOT_FOUND,
            )
        offset = address - self.link_base
        if offset < 0 or length < 0 or offset + length > self.size:
            raise RimmError(
                f"{length} bytes at {address:#x} are not all inside {self.name}",
                f"The image runs from {self.link_base:#x} to {self.link_base + self.size:#x}.",
            )
        return bytes(self.memory[offset : offset + length]).ljust(length, b"\0")

    def is_writable(self, start: int, end: int) -> bool:
        """Whether the running kernel may write to any of these bytes as ordinary data."""
        low, high = map(self.symbols.lookup, self.protected)
        if low and high and low[0].address <= start and end <= high[0].address:
            return False
        return any(
            s.writable and not s.executable and s.name != ".rodata"
            for s in self.sections
            if s.address < end and start < s.end
        )

    def relocated(self, start: int, end: int) -> bool:
        """Whether any of these bytes depends on the kernel base."""
        low, high, moved = start - self.link_base, end - self.link_base, self.relocations
        return any(
            np.searchsorted(offsets, low - width + 1) < np.searchsorted(offsets, high)
            for offsets, width in ((moved.add32, 4), (moved.subtract32, 4), (moved.add64, 8))
        )

    def module_names(self) -> list[str]:
        return sorted(self.files.module_files)

    def module(self, name: str) -> Module | None:
        return None

"""The sections of an EFI program."""

from typing import NamedTuple

from rimm_compiler.target.elf import Bytes, other_architecture, truncated
from rimm_dsl.errors import ErrorKind, RimmError

MAGIC = b"MZ"
_X86_64 = 0x8664
_MACHINES = {0x14C: "32-bit x86", 0xAA64: "arm64", 0x5064: "RISC-V", 0x6264: "LoongArch"}
_CERTIFICATES = 4


class PeSection(NamedTuple):
    """It has `size` bytes in memory, of which the file holds `stored`, from `offset` on."""

    name: str
    address: int
    size: int
    offset: int
    stored: int
    writable: bool
    executable: bool


class Pe:
    """`signed_end` is where the signatures stop, which follow all else; 0 if there are none."""

    def __init__(self, data: Bytes, what: str) -> None:
        import pefile  # Slow to import, and most images need none of it.

        self._data, self._what = data, what
        try:
            file = pefile.PE(data=data, fast_load=True)
        except pefile.PEFormatError as error:
            raise RimmError(
                f"{what} is truncated or damaged: it starts as an EFI program, and is not one",
                "Copy or download the file again.",
                ErrorKind.DAMAGED,
            ) from error
        self._machine: int = file.FILE_HEADER.Machine
        self.image_base: int = file.OPTIONAL_HEADER.ImageBase
        self.sections = [
            PeSection(
                section.Name.rstrip(b"\0").decode("ascii", "replace"),
                self.image_base + section.VirtualAddress,
                section.Misc_VirtualSize,
                section.PointerToRawData,
                min(section.SizeOfRawData, section.Misc_VirtualSize),
                bool(section.Characteristics >> 31),
                bool(section.Characteristics >> 29 & 1),
            )
            for section in file.sections
        ]
        # pefile stops quietly at a section that lies beyond the file.
        self._is_whole: bool = len(self.sections) == file.FILE_HEADER.NumberOfSections
        tables = file.OPTIONAL_HEADER.DATA_DIRECTORY[_CERTIFICATES:][:1]
        self.signed_end: int = sum(table.VirtualAddress + table.Size for table in tables)

    def require_whole_x86_64(self) -> None:
        if self._machine != _X86_64:
            name = _MACHINES.get(self._machine, f"PE machine {self._machine:#x}")
            raise other_architecture(self._what, name)
        end = max((section.offset + section.stored for section in self.sections), default=0)
        if end > len(self._data):
            raise truncated(self._what, len(self._data), end)
        if not self._is_whole:
            cause = f"{self._what} is truncated or damaged: some of its sections are not there"
            raise RimmError(cause, "Copy or download the file again.", ErrorKind.DAMAGED)

    def section(self, name: str) -> PeSection | None:
        return next((section for section in self.sections if section.name == name), None)

    def content(self, section: PeSection) -> bytes:
        return self._data[section.offset : section.offset + section.stored]

"""A made-up machine, saved as a snapshot: for running Tasks with no kernel and no QEMU."""

import struct
from dataclasses import dataclass, field
from pathlib import Path

from rimm_firmware.wire import CONSTANTS, ENUMS, LABELS, LAYOUTS

PAGE = 4096
PRESENT, WRITABLE, USER, LARGE, NO_EXECUTE = 1, 2, 4, 0x80, 1 << 63
REGISTERS = (
    *("cr0", "cr3", "cr4", "efer", "idtr_base", "idtr_limit", "gdtr_base", "gdtr_limit"),
    *("ldtr_base", "ldtr_selector", "dr6", "dr7", "rip", "rsp", "rflags", "cs"),
)

SMRAM = range(0x30000, 0x50000)
RAM_START = 0x100000
_FRAME = (1 << 52) - PAGE


@dataclass
class Cpu:
    registers: dict[str, int]
    msrs: dict[int, int] = field(default_factory=dict)

    def encode(self) -> bytes:
        words = [self.registers.get(name, 0) for name in REGISTERS]
        words += [len(self.msrs), *(word for pair in self.msrs.items() for word in pair)]
        unused = bytes(16 * (CONSTANTS["snapshot_msrs"] - len(self.msrs)))
        return struct.pack(f"<{len(words)}Q", *words) + unused


def leaf_table(leaves: list[dict[str, int]]) -> bytes:
    """A snapshot's CPUID leaves, each given as the fields of the layout `leaf`."""
    return struct.pack("<I", len(leaves)) + b"".join(LAYOUTS["leaf"].pack(**x) for x in leaves)


class Machine:
    """`size` bytes of RAM at `RAM_START`, SMRAM below it, and CPUs in long mode that share `root`.

    Page tables are taken from the top of RAM, and `allocate` takes from the bottom.
    """

    def __init__(self, size: int = 4 << 20, cpus: int = 2, levels: int = 4) -> None:
        self.memory = bytearray(size)
        self.levels = levels
        self._bottom, self._top = RAM_START, RAM_START + size
        self.root = self.new_table()
        cr4 = 0x20 | (levels == 5) << 12
        state = {"cr0": 0x80050033, "cr3": self.root, "cr4": cr4, "efer": 0xD01}
        self.cpus = [Cpu(dict(state)) for _ in range(cpus)]
        self.leaves: list[dict[str, int]] = []

    def read(self, physical: int, length: int) -> bytes:
        return bytes(self.memory[physical - RAM_START :][:length])

    def write(self, physical: int, content: bytes) -> None:
        at = physical - RAM_START
        if not 0 <= at <= len(self.memory) - len(content):
            raise ValueError(f"{physical:#x} is not in this machine's RAM")
        self.memory[at : at + len(content)] = content

    def allocate(self, length: int) -> int:
        start, self._bottom = self._bottom, self._bottom + length + -length % PAGE
        if self._bottom > self._top:
            raise ValueError("this machine's RAM is used up")
        return start

    def new_table(self) -> int:
        self._top -= PAGE
        self.allocate(0)
        return self._top

    def entry_address(self, virtual: int, shift: int = 12, root: int = 0) -> int:
        """Where the entry for `1 << shift` bytes at `virtual` is. Tables are made as needed."""
        table = root or self.root
        for above in range(3 + 9 * self.levels, shift, -9):
            slot = table + (virtual >> above) % 512 * 8
            (entry,) = struct.unpack_from("<Q", self.memory, slot - RAM_START)
            if not entry & PRESENT:
                entry = self.new_table() | PRESENT | WRITABLE | USER
                self.write(slot, entry.to_bytes(8, "little"))
            table = entry & _FRAME
        return table + (virtual >> shift) % 512 * 8

    def map(
        self, virtual: int, physical: int, flags: int = PRESENT, shift: int = 12, root: int = 0
    ) -> None:
        """Maps one page of `1 << shift` bytes."""
        entry = physical | flags | (LARGE if shift > 12 else 0)
        self.write(self.entry_address(virtual, shift, root), entry.to_bytes(8, "little"))

    def place(self, virtual: int, content: bytes, flags: int = PRESENT) -> int:
        """Puts `content` in fresh pages at `virtual`. Returns its physical address."""
        offset = virtual % PAGE
        start = self.allocate(offset + len(content))
        self.write(start + offset, content)
        for at in range(0, offset + len(content), PAGE):
            self.map(virtual - offset + at, start + at, flags)
        return start + offset

    def save(self, file: Path) -> Path:
        head = LAYOUTS["snapshot"].pack(
            magic=LABELS["snapshot"],
            version=CONSTANTS["snapshot_version"],
            cpu_count=len(self.cpus),
            range_count=2,
            metadata_length=2,
        )
        head += b"".join(cpu.encode() for cpu in self.cpus)
        offset = (len(head) // PAGE + 2) * PAGE
        pack, kinds = LAYOUTS["range"].pack, ENUMS["range"]
        head += pack(physical=SMRAM.start, length=len(SMRAM), kind=kinds["smram"])
        head += pack(
            physical=RAM_START, length=len(self.memory), file_offset=offset, kind=kinds["ram"]
        )
        file.write_bytes(
            (head + b"{}" + leaf_table(self.leaves)).ljust(offset, b"\0") + self.memory
        )
        return file

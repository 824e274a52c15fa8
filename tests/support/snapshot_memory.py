"""A private copy of a snapshot, whose kernel memory can be read and changed by virtual address."""

import mmap

from other_machine import OtherMachine
from rimm_firmware.wire.machine import PAGE

FIVE_LEVELS, PRESENT, LARGE = 1 << 12, 1, 0x80


class SnapshotMemory(OtherMachine):
    def __init__(self, original, path, root):
        """`root` is the physical address of the kernel's top page table."""
        super().__init__(original, path)
        self._root = root
        self._top_shift = 48 if self.cpus[0].registers["cr4"] & FIVE_LEVELS else 39
        self._pages = {}
        with path.open("r+b") as file:
            self._file = mmap.mmap(file.fileno(), 0)

    def close(self):
        self._file.close()
        self.path.unlink()

    def _find(self, page):
        entry = self._root
        for shift in range(self._top_shift, 11, -9):
            at = self._offset((entry & (1 << 52) - PAGE) + (page >> shift) % 512 * 8)
            entry = int.from_bytes(self._file[at : at + 8], "little")
            if not entry & PRESENT:
                return None
            if shift == 12 or entry & LARGE:
                break
        return self._offset((entry & (1 << 52) - (1 << shift)) + page % (1 << shift))

    def _place(self, address):
        """Where an address lies in the file, or None if it is not mapped."""
        page = address - address % PAGE
        if page not in self._pages:
            self._pages[page] = self._find(page)
        return None if self._pages[page] is None else self._pages[page] + address % PAGE

    def is_mapped(self, address):
        return self._place(address) is not None

    def read(self, address, length):
        """What is not mapped reads as zeros."""
        parts, end = [], address + length
        while address < end:
            size, at = min(end - address, PAGE - address % PAGE), self._place(address)
            parts.append(bytes(size) if at is None else self._file[at : at + size])
            address += size
        return b"".join(parts)

    def pointer(self, address):
        return int.from_bytes(self.read(address, 8), "little")

    def point(self, address, to):
        at = self._place(address)
        self._file[at : at + 8] = to.to_bytes(8, "little")

"""A private copy of a snapshot, whose kernel image can be read and changed by link address."""

import mmap
import struct
import subprocess

from harness import rimm
from rimm_compiler.loading import load_target

CPU_RECORD = 1160


class EditedSnapshot:
    def __init__(self, original, kernel, pack, folder):
        self.target = load_target(kernel)
        self.path, self.bundle = folder / "edited.snapshot", folder / "checks.bundle"
        subprocess.run(["cp", "--sparse=always", original, self.path], check=True)
        (folder / "checks.rimm").write_text(pack)
        rimm("compile", folder / "checks.rimm", "--kernel", kernel, "-o", self.bundle)
        with self.path.open("r+b") as file:
            self._file = mmap.mmap(file.fileno(), 0)
        self._undo = []

        self.first_scan = self.scan()
        node = self.first_scan.json["node"]
        self.slide = int(node["kernel_base"], 16) - self.target.link_base
        # The image is in one piece, so its own page table tells where all of it lies.
        root = int(node["page_table_root"], 16)
        cpus, count = struct.unpack_from("<II", self._file, 12)
        first = 40 + CPU_RECORD * cpus
        ranges = struct.iter_unpack("<4Q", self._file[first : first + 32 * count])
        (offset,) = (at + root - start for start, size, at, _ in ranges if 0 <= root - start < size)
        self._origin = offset - self.address("init_top_pgt")
        self._loaded_at = root - self.address("init_top_pgt")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """With every edit undone, each Check must be clean again."""
        self.undo()
        assert set(self.scan().statuses.values()) == {"unchanged"}
        self.path.unlink()

    def address(self, name):
        return self.target.symbols.address(name)

    def physical(self, address):
        return self._loaded_at + address

    def scan(self, status=0):
        return rimm("scan", self.bundle, "--snapshot", self.path, "--json", status=status)

    def read(self, address, length):
        return self.read_file(self._origin + address, length)

    def write(self, address, content):
        self.write_file(self._origin + address, content)

    def read_file(self, offset, length):
        return self._file[offset : offset + length]

    def write_file(self, offset, content):
        self._undo.append((offset, self.read_file(offset, len(content))))
        self._file[offset : offset + len(content)] = content

    def point(self, address, to):
        self.write(address, struct.pack("<Q", to + self.slide))

    def branch(self, address, opcode, to):
        self.write(address, opcode + struct.pack("<i", to - address - len(opcode) - 4))

    def undo(self):
        for offset, content in reversed(self._undo):
            self._file[offset : offset + len(content)] = content
        self._undo.clear()

"""A copy of a snapshot, made into a machine that the lab cannot boot: other CPUs, other state."""

import struct
import subprocess

from rimm_firmware.wire import CONSTANTS, ENUMS, LAYOUTS
from rimm_firmware.wire.machine import PAGE, REGISTERS, Cpu, leaf_table

_RECORD = len(Cpu({}).encode())


def stand(cpu, status):
    """Gives a CPU a standing that its registers do not show, such as `cpu_in_guest`."""
    cpu.msrs[CONSTANTS["snapshot_standing"]] = ENUMS["status"][status]


def parse_cpu(record):
    words = struct.unpack(f"<{_RECORD // 8}Q", record)
    count, *pairs = words[len(REGISTERS) :]
    msrs = dict(zip(pairs[: 2 * count : 2], pairs[1 : 2 * count : 2], strict=True))
    return Cpu(dict(zip(REGISTERS, words, strict=False)), msrs)


class OtherMachine:
    """Change `cpus` and `leaves` at will. `save` writes them, and memory is written at once."""

    def __init__(self, original, path):
        subprocess.run(["cp", "--sparse=always", original, path], check=True)
        self.path = path
        with path.open("rb") as file:

            def take(layout):
                return LAYOUTS[layout].unpack(file.read(LAYOUTS[layout].size))

            self._head = take("snapshot")
            self.cpus = [parse_cpu(file.read(_RECORD)) for _ in range(self._head["cpu_count"])]
            self._ranges = [take("range") for _ in range(self._head["range_count"])]
            self._metadata = file.read(self._head["metadata_length"])
            self.leaves = [take("leaf") for _ in range(int.from_bytes(file.read(4), "little"))]
        self._ram = [one for one in self._ranges if one["kind"] == ENUMS["range"]["ram"]]

    def _tables(self):
        head = LAYOUTS["snapshot"].pack(**self._head | {"cpu_count": len(self.cpus)})
        cpus = b"".join(cpu.encode() for cpu in self.cpus)
        ranges = b"".join(LAYOUTS["range"].pack(**one) for one in self._ranges)
        return head + cpus + ranges + self._metadata + leaf_table(self.leaves)

    def save(self):
        with self.path.open("r+b") as file:
            for one in [one for one in self._ram if one["file_offset"] < len(self._tables())]:
                file.seek(one["file_offset"])
                content, end = file.read(one["length"]), file.seek(0, 2)
                one["file_offset"] = file.seek(end + -end % PAGE)
                file.write(content)
            file.seek(0)
            file.write(self._tables())
        return self.path

    def _offset(self, physical):
        (one,) = (one for one in self._ram if 0 <= physical - one["physical"] < one["length"])
        return one["file_offset"] + physical - one["physical"]

    def word(self, physical):
        with self.path.open("rb") as file:
            file.seek(self._offset(physical))
            return int.from_bytes(file.read(8), "little")

    def set_word(self, physical, word):
        with self.path.open("r+b") as file:
            file.seek(self._offset(physical))
            file.write(word.to_bytes(8, "little"))

    def translate(self, root, address):
        """Under four levels of page tables."""
        entry = root
        for shift in (39, 30, 21, 12):
            entry = self.word((entry & (1 << 52) - PAGE) + (address >> shift) % 512 * 8)
            assert entry & 1, f"{address:#x} is unmapped"
            if shift == 12 or entry & 0x80:
                break
        return (entry & (1 << 52) - (1 << shift)) + address % (1 << shift)

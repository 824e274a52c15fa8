"""Makes the snapshot of a case's machine: its memory, two sets of page tables and one CPU."""

import struct
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import count, groupby

from rimm_compiler.plugins.values import WORD
from rimm_firmware.plugin_testing.cases import Memory, Setting
from rimm_firmware.wire import CONSTANTS, ENUMS, LABELS, LAYOUTS
from rimm_firmware.wire.machine import PAGE, SMRAM, Cpu, leaf_table

_DATA = 1 << 40  # above all that a case may name
KERNEL_ROOT = 1 << 41  # only page tables lie from here on

_LONG_MODE = {"cr0": 0x80050033, "cr4": 0x20, "efer": 0xD01}
_FIVE_LEVELS = 1 << 12
_ANY_ACCESS = 7


@dataclass(frozen=True)
class _Page:
    frame: int
    writable: bool = False
    executable: bool = False
    user: bool = False

    @property
    def entry(self) -> int:
        return self.frame | 1 | self.writable << 1 | self.user << 2 | (not self.executable) << 63


class _Machine:
    def __init__(self) -> None:
        self.frames: dict[int, bytearray] = defaultdict(lambda: bytearray(PAGE))
        self.tables: dict[str, dict[int, _Page]] = {"kernel": {}, "cpu": {}}
        self.free = count(_DATA, PAGE)
        self.free_tables = count(KERNEL_ROOT + 2 * PAGE, PAGE)

    def apply(self, memory: Memory) -> None:
        start = (memory.physical or 0) if memory.address is None else memory.address
        content = memory.content or b""
        end = min(start + (len(content) or memory.length or 1), WORD)
        for page in range(start - start % PAGE, end, PAGE):
            frame = None if memory.physical is None else memory.physical + page - start
            if memory.address is not None:
                frame = self._map(memory, page, frame)
            if frame is not None and frame not in SMRAM:
                first = max(start, page)
                piece = content[first - start : page + PAGE - start]
                self.frames[frame][first - page : first - page + len(piece)] = piece

    def _map(self, memory: Memory, page: int, frame: int | None) -> int | None:
        names = list(self.tables) if memory.tables == "both" else [memory.tables]
        given = memory.model_dump(include={"writable", "executable", "user"}, exclude_none=True)
        fresh = _Page(next(self.free))
        for name in names:
            old = self.tables[name].pop(page, fresh)
            if memory.mapped:
                place = old.frame if frame is None else frame
                self.tables[name][page] = replace(old, frame=place, **given)
        return self.tables[names[0]][page].frame if memory.mapped else None

    def write_tables(self, name: str, root: int, levels: int) -> None:
        self.frames[root] = bytearray(PAGE)
        for address, page in self.tables[name].items():
            table = root
            for level in reversed(range(levels)):
                offset = (address >> 12 + 9 * level) % 512 * 8
                (entry,) = struct.unpack_from("<Q", self.frames[table], offset)
                entry = (entry or next(self.free_tables) | _ANY_ACCESS) if level else page.entry
                struct.pack_into("<Q", self.frames[table], offset, entry)
                table = entry & -PAGE


def snapshot_of(setting: Setting) -> bytes:
    machine = _Machine()
    for memory in setting.memory:
        machine.apply(memory)
    registers = {**_LONG_MODE, "cr3": KERNEL_ROOT + PAGE}
    registers.update(setting.registers.items())
    levels = 5 if registers["cr4"] & _FIVE_LEVELS else 4
    machine.write_tables("kernel", KERNEL_ROOT, levels)
    machine.write_tables("cpu", KERNEL_ROOT + PAGE, levels)

    msrs = {msr.index: msr.value for msr in setting.msrs}

    frames = sorted(machine.frames)
    runs = [list(run) for _, run in groupby(enumerate(frames), lambda x: x[1] - x[0] * PAGE)]
    head = LAYOUTS["snapshot"].pack(
        magic=LABELS["snapshot"],
        version=CONSTANTS["snapshot_version"],
        cpu_count=1,
        range_count=len(runs) + 1,
    )
    head += Cpu(registers, msrs).encode()
    layout, kinds = LAYOUTS["range"], ENUMS["range"]
    head += layout.pack(physical=SMRAM.start, length=len(SMRAM), kind=kinds["smram"])
    leaves = leaf_table([leaf.model_dump() for leaf in setting.cpuid])
    first = (len(head) + len(runs) * layout.size + len(leaves) + PAGE - 1) & -PAGE
    for run in runs:
        index, frame = run[0]
        head += layout.pack(
            physical=frame,
            length=len(run) * PAGE,
            file_offset=first + index * PAGE,
            kind=kinds["ram"],
        )
    content = b"".join(machine.frames[frame] for frame in frames)
    return (head + leaves).ljust(first, b"\0") + content

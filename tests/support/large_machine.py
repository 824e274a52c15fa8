"""A snapshot of the lab's small machine, grown into a large one in a sparse file.

It gains RAM, CPUs, processes and BPF programs, each with the records that the shipped packs read.
The snapshot must have four levels of page tables, and no page-table isolation.
"""

import copy
import itertools
import mmap
import struct

from other_machine import OtherMachine
from rimm_compiler.loading import load_target
from rimm_firmware.wire import ENUMS
from rimm_firmware.wire.machine import PAGE

MIB, GIB, TIB = 1 << 20, 1 << 30, 1 << 40
PRESENT, WRITABLE, LARGE, NO_EXECUTE = 1, 2, 0x80, 1 << 63
DATA = PRESENT | WRITABLE | NO_EXECUTE
FRAME = (1 << 52) - PAGE
LSTAR, SYSENTER_ESP = 0xC000_0082, 0x175
ENTRY_AREAS = 0xFFFF_FE00_0000_1000
# Where the new RAM begins, and where the programs' code lies: far from the modules, in their area.
RAM, PROGRAMS = 4 * GIB, 0xFFFF_FFFF_E000_0000
FIRST_PID = 1000
TASK_FIELDS = "tasks pid tgid group_leader signal thread_node pid_links stack mm"


class LargeMachine(OtherMachine):
    def __init__(self, original, path, kernel, *, cpus=2, ram=GIB):
        super().__init__(original, path)
        self.target = load_target(kernel)
        self.offset, self.size = self.target.types.offsetof, self.target.types.sizeof
        self._slide = self.cpus[0].msrs[LSTAR] - self.target.symbols.address("entry_SYSCALL_64")
        known = len(self.cpus)
        self.cpus += [copy.deepcopy(self.cpus[-1]) for _ in range(cpus - known)]
        self.top, self._free = RAM + ram, RAM
        end = path.stat().st_size + -path.stat().st_size % PAGE
        more = {"physical": RAM, "length": ram, "file_offset": end, "kind": ENUMS["range"]["ram"]}
        self._ranges.append(more)
        self._ram.append(more)
        self._head["range_count"] += 1
        with path.open("r+b") as file:
            file.truncate(end + ram)
            self.save()
            self._file = mmap.mmap(file.fileno(), 0)

        self.root = self.translate(self.cpus[0].registers["cr3"] & FRAME, self.at("init_top_pgt"))
        self._direct = 0
        self.direct = self.read(self.at("page_offset_base"))
        self._stacks = self.read(self.at("vmalloc_base")) + TIB
        for start in range(RAM, self.top, GIB):
            entries = range(start | DATA | LARGE, start + GIB | DATA | LARGE, 2 * MIB)
            self._write(self.entry(self.direct + start, shift=21), struct.pack("<512Q", *entries))
        self._direct = self.direct
        for number in range(known, cpus):
            self._start_cpu(number)

    def finish(self):
        """Gives each CPU a top page table of its own, as a process has, and saves the CPUs."""
        for cpu in self.cpus:
            cpu.registers["cr3"] = self._page(self._read(self.root, PAGE))
        self.save()
        return self

    def close(self):
        self._file.close()
        self.path.unlink()

    def _read(self, physical, length):
        at = self._offset(physical)
        return self._file[at : at + length]

    def _write(self, physical, content):
        at = self._offset(physical)
        self._file[at : at + len(content)] = content

    def _offset(self, physical):
        if physical >= RAM:
            return self._ram[-1]["file_offset"] + physical - RAM
        return super()._offset(physical)

    def word(self, physical):
        return int.from_bytes(self._read(physical, 8), "little")

    def set_word(self, physical, word):
        self._write(physical, word.to_bytes(8, "little"))

    def at(self, name):
        return self.target.symbols.address(name) + self._slide

    def physical(self, address):
        if self._direct and 0 <= address - self._direct < self.top:
            return address - self._direct
        return self.translate(self.root, address)

    def read(self, address):
        return self.word(self.physical(address))

    def write(self, address, value, width=8):
        self._write(self.physical(address), value.to_bytes(width, "little"))

    def _take(self, length, align):
        start = self._free + -self._free % align
        self._free = start + length
        return start

    def _page(self, content=b""):
        self._write(page := self._take(PAGE, PAGE), content)
        return page

    def new(self, length, content=b"", align=64):
        """The address of a new object."""
        self._write(physical := self._take(length, align), content)
        return self.direct + physical

    def clone(self, address, length, align=64):
        return self.new(length, self._read(self.physical(address), length), align)

    def entry(self, address, shift=12, root=None):
        """The physical address of a page-table entry. The tables above it are made if need be."""
        table = root or self.root
        for level in range(39, shift, -9):
            place = table + (address >> level) % 512 * 8
            if not self.word(place) & PRESENT:
                self.set_word(place, self._page() | PRESENT | WRITABLE)
            table = self.word(place) & FRAME
        return table + (address >> shift) % 512 * 8

    def own_entry(self, root, address):
        """The same in copies of the tables, to which from then on only this top table leads."""
        table = root
        for level in (39, 30, 21):
            entry = self.word(place := table + (address >> level) % 512 * 8)
            table = self._page(self._read(entry & FRAME, PAGE))
            self.set_word(place, entry & ~FRAME | table)
        return self.entry(address, root=root)

    def append(self, head, node):
        last = self.read(head + 8)
        for place, to in [(node, head), (node + 8, last), (last, node), (head + 8, node)]:
            self.write(place, to)

    def _copy_entry_area(self, original):
        """Its GDT, its entry stack and its TSS, in the first place that no CPU has."""
        taken = {cpu.registers["gdtr_base"] for cpu in self.cpus}
        places = itertools.count(ENTRY_AREAS, self.size("cpu_entry_area"))
        area, tss = next(x for x in places if x not in taken), self.offset("cpu_entry_area.tss")
        for at in range(0, tss + self.size("tss_struct"), PAGE):
            copied = self._page(self._read(self.physical(original + at), PAGE))
            flags = self.word(self.entry(original + at)) & ~FRAME
            self.set_word(self.entry(area + at), copied | flags)
        base = area + tss
        for at, part, width in [(2, base & 0xFF_FFFF, 3), (7, base >> 24, 5)]:
            self.write(area + 8 * 8 + at, part, width)
        first = self.offset("x86_hw_tss.ist")
        for stack in [self.offset("x86_hw_tss.sp0"), *range(first, first + 5 * 8, 8)]:
            self.write(base + stack, self.read(base + stack) - original + area)
        return area

    def _start_cpu(self, number):
        """Linux keeps a CPU's number in its table of segments."""
        cpu = self.cpus[number]
        area = cpu.registers["gdtr_base"] = self._copy_entry_area(cpu.registers["gdtr_base"])
        cpu.msrs[SYSENTER_ESP] = area + self.offset("cpu_entry_area.tss")
        self.write(area + 15 * 8, number, width=2)
        offsets, online = (
            self.at("__per_cpu_offset"),
            self.at("__cpu_online_mask") + number // 64 * 8,
        )
        self.write(offsets + 8 * number, self.read(offsets + 8))
        self.write(online, self.read(online) | 1 << number % 64)

    def _entries(self, entry, first=0):
        """What an xarray holds below this entry, by index."""
        if entry & 3 != 2:
            return {first: entry} if entry else {}
        shift = self.read(entry - 2 + self.offset("xa_node.shift")) & 0xFF
        slots = (self.read(entry - 2 + self.offset("xa_node.slots") + 8 * n) for n in range(64))
        parts = [self._entries(slot, first + (n << shift)) for n, slot in enumerate(slots)]
        return {index: held for part in parts for index, held in part.items()}

    def _store(self, xarray, more):
        """Builds an xarray anew, with more entries."""
        head = xarray + self.offset("xarray.xa_head")
        level, shift = self._entries(self.read(head)) | more, 0
        while shift == 0 or list(level) != [0]:
            nodes = {index // 64: 0 for index in level}
            for index in nodes:
                nodes[index] = self.new(self.size("xa_node"))
                self.write(nodes[index] + self.offset("xa_node.shift"), shift, width=1)
            for index, held in level.items():
                self.write(nodes[index // 64] + self.offset("xa_node.slots") + index % 64 * 8, held)
            level, shift = {index: node + 2 for index, node in nodes.items()}, shift + 6
        self.write(head, level[0])

    def add_processes(self, count, running=0):
        """Copies of the first process, of which the last `running` have its program mapped."""
        at = {name: self.offset(f"task_struct.{name}") for name in TASK_FIELDS.split()}
        head, threads = self.at("init_task") + at["tasks"], self.offset("signal_struct.thread_head")
        first = self.physical(self.read(head) - at["tasks"])
        template = self._read(first, self.offset("task_struct.thread"))
        kinds = [8 * self.target.types.enum_value(f"PIDTYPE_{kind}") for kind in ("PID", "TGID")]
        tasks_of_pid, pid_size, stack = self.offset("pid.tasks"), self.size("pid"), self._page()
        pids, tasks, signal_size = {}, [], self.size("signal_struct")
        for number in range(FIRST_PID, FIRST_PID + count):
            tasks.append(task := self.new(len(template), template))
            pids[number], signal = self.new(pid_size), self.new(signal_size)
            self.write(task + at["pid"], number, width=4)
            self.write(task + at["tgid"], number, width=4)
            self.write(task + at["group_leader"], task)
            self.write(task + at["signal"], signal)
            if len(tasks) <= count - running:
                self.write(task + at["mm"], 0)
            self.append(head, task + at["tasks"])
            self.write(signal + threads + 8, signal + threads)
            self.append(signal + threads, task + at["thread_node"])
            for kind in kinds:
                link, place = task + at["pid_links"] + 2 * kind, pids[number] + tasks_of_pid + kind
                self.write(place, link)
                self.write(link, 0)
                self.write(link + 8, place)
            # A stack is four pages, and lies between holes.
            self._stacks += 8 * PAGE
            self.write(task + at["stack"], self._stacks)
            self._write(self.entry(self._stacks), struct.pack("<4Q", *[stack | DATA] * 4))
        self._store(self.at("init_pid_ns") + self.offset("pid_namespace.idr.idr_rt"), pids)
        return tasks

    def add_programs(self, count):
        """BPF programs, each with a page of code between holes. Gives them and those pages."""
        code, programs = self._page(b"\xc3"), {}
        pages = range(PROGRAMS, PROGRAMS + 2 * count * PAGE, 2 * PAGE)
        start, end, link = (self.offset(f"bpf_ksym.{name}") for name in ("start", "end", "lnode"))
        sizes = self.size("bpf_prog"), self.size("bpf_prog_aux")
        to_aux, to_symbol = self.offset("bpf_prog.aux"), self.offset("bpf_prog_aux.ksym")
        head = self.at("bpf_kallsyms")
        for number, page in enumerate(pages, start=1):
            programs[number], aux = map(self.new, sizes)
            self.write(programs[number] + to_aux, aux)
            self.write(aux + to_symbol + start, page)
            self.write(aux + to_symbol + end, page + 100)
            self.append(head, aux + to_symbol + link)
            self.set_word(self.entry(page), code | PRESENT)
        self._store(self.at("prog_idr") + self.offset("idr.idr_rt"), programs)
        return list(programs.values()), pages

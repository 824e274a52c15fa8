"""A build that reveals no memory lets out digests of whole pages, whatever a Bin asks for."""

import hashlib
import random
from dataclasses import replace

import pytest

from hosted_process import Hosted
from rimm_compiler.plugins import load_catalog
from rimm_firmware import build_hosted
from rimm_firmware.plugin_testing.cases import Case
from rimm_firmware.plugin_testing.driver import task_of
from rimm_firmware.wire import ENUMS
from rimm_firmware.wire.machine import PAGE, Machine

SECRET, IDT = 0xFFFF_8880_0000_0000, 0xFFFF_FE00_0000_0000
REVEAL = ENUMS["reveal"]
ALL_BUT_MEMORY = REVEAL["registers"] | REVEAL["msrs"] | REVEAL["translations"]
OBJECT = {"kind": "array", "head": SECRET, "count": 1, "stride": 8}
WORD = {"at": 0, "width": 8}


class Node:
    """Two pages of secrets, and a second top table that shares the kernel's half of the first."""

    def __init__(self, seed):
        self.machine = machine = Machine()
        self.content = random.Random(seed).randbytes(2 * PAGE)
        self.physical = machine.place(SECRET, self.content)
        machine.place(IDT, bytes(PAGE))
        self.other_root = machine.new_table()
        machine.write(self.other_root, machine.read(machine.root, PAGE))
        for cpu in machine.cpus:
            cpu.registers |= {"idtr_base": IDT, "gdtr_base": SECRET, "gdtr_limit": 63}

    def run(self, folder, reveals, calls):
        """The entry of each call: a primitive's name, its arguments, and fields of its Task."""
        snapshot, catalog = self.machine.save(folder / "node.snapshot"), load_catalog()
        with Hosted(build_hosted(), snapshot, "--reveals", str(reveals)) as hosted:
            channel = hosted.connect()
            for name, arguments, fields in calls:
                task = task_of(catalog[name], Case(name="", arguments=arguments))
                index = channel.primitives[f"rimm/{name}"]
                task = replace(task, primitive=index, **{"cpu": 0, "root": 0} | fields)
                yield replace(channel.run([task]).entries[0], elapsed_ns=0)


def span(start, length):
    return {"at": {"start": start, "length": length}}


def prying(node):
    """Calls whose answers tell of single bytes or words, in a build that does not confine."""
    half = [{"start": 0, "length": 1 << 63}]
    mask = [{"start": SECRET + 1, "length": PAGE - 1}]
    as_table = [{"root": node.physical, "start": n << 39} for n in range(16)]
    return [
        ("memory", span(SECRET, PAGE), {"granule_shift": 0, "length": 16}),
        ("memory", span(SECRET + 5, 1), {}),
        ("memory", span(SECRET + 1, PAGE), {"granule_shift": 13}),
        ("physical", span(node.physical, PAGE - 1), {}),
        ("memory", span(SECRET, PAGE) | {"ignore": mask}, {}),
        ("code", span(SECRET, PAGE), {"data": bytes([0, 0, 1, 0])}),
        ("walk", {"over": OBJECT, "key": WORD, "require": 0}, {}),
        ("walk", {"over": {"kind": "list", "head": SECRET, "link": 0}}, {}),
        ("history", {"over": OBJECT, "data": SECRET, "sizes": 1}, {}),
        ("contents", {"over": OBJECT, "start": SECRET, "length": 1}, {}),
        ("contents", {"over": OBJECT, "start": WORD, "length": 0}, {}),
        ("pointers", {"at": SECRET, "count": 16, "within": half}, {}),
        ("table", {"name": "gdtr"}, {}),
        *(("memory", span(0, PAGE), fields) for fields in as_table),
        *(("mapping", span(0, PAGE), fields) for fields in as_table),
    ]


@pytest.mark.parametrize("reveals", [0, ALL_BUT_MEMORY])
def test_no_answer_depends_on_less_than_a_page(tmp_path, reveals):
    first, second = (list(node.run(tmp_path, reveals, prying(node))) for node in map(Node, (1, 2)))
    assert first == second
    for entry in first:
        gaps = {record.code for record in entry.records if record.kind == "gap"}
        assert entry.status == "confined" or gaps == {ENUMS["status"]["confined"]}


def test_the_same_calls_do_tell_of_memory_in_the_default_build(tmp_path):
    first, second = (list(node.run(tmp_path, 63, prying(node))) for node in map(Node, (1, 2)))
    differ = [one != other for one, other in zip(first, second, strict=True)]
    assert all(differ[:11])
    assert any(differ[11:27])
    assert any(differ[27:])


def test_whole_pages_are_digested_through_any_of_the_kernels_tables(tmp_path):
    node = Node(1)
    pages = [hashlib.sha256(node.content[at : at + PAGE]).digest() for at in (0, PAGE)]
    calls = [
        ("memory", span(SECRET, 2 * PAGE), {}),
        ("memory", span(SECRET, 2 * PAGE), {"root": node.other_root}),
        ("physical", span(node.physical, 2 * PAGE), {}),
        ("memory", span(SECRET, PAGE + 1), {}),
    ]
    assert [entry.digests for entry in node.run(tmp_path, 0, calls)] == [*[pages] * 3, pages[:1]]


def test_the_cpu_and_its_tables_are_read_only_if_the_build_reveals_them(tmp_path):
    node = Node(1)
    calls = [
        ("register", {"name": "cr0"}, {}),
        ("msr", {"index": 0xC000_0080}, {}),
        ("translate", {"at": SECRET}, {"root": node.other_root}),
    ]
    for reveals, status in (0, "confined"), (ALL_BUT_MEMORY, "ok"):
        assert [entry.status for entry in node.run(tmp_path, reveals, calls)] == [status] * 3

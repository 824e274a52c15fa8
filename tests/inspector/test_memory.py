"""The accessor, page walks and digests."""

import hashlib
import random

import pytest

from rimm_firmware.wire import name_of
from rimm_firmware.wire.machine import (
    LARGE,
    NO_EXECUTE,
    PAGE,
    PRESENT,
    RAM_START,
    SMRAM,
    USER,
    WRITABLE,
    Machine,
)
from rimm_firmware.wire.messages import NO_CPU

TEXT = 0xFFFFFFFF81000000
MMIO = 0xFEE00000
CONTENT = random.Random(1).randbytes(40 * PAGE)


def sha256(content):
    return hashlib.sha256(content).digest()


def expected(start, length, granule):
    cuts = [start, *range(start - start % granule + granule, start + length, granule)]
    ends = [*cuts[1:], start + length]
    return [sha256(CONTENT[a - TEXT : b - TEXT]) for a, b in zip(cuts, ends, strict=True)]


def scattered(machine):
    """CONTENT at TEXT, with no two neighbouring pages neighbours in RAM."""
    for at in reversed(range(0, len(CONTENT), PAGE)):
        machine.place(TEXT + at, CONTENT[at : at + PAGE])
    return machine


def gaps(entry):
    found = (record for record in entry.records if record.kind == "gap")
    return [(name_of("status", gap.code), gap.key, gap.words[0]) for gap in found]


def translation(probed, address, root=0, **fields):
    entry = probed.run("translate", root, start=address, **fields)
    names = ("status", "physical", "size", "remaining", "permissions", "entry")
    found = dict(zip(names, entry.records[0].words, strict=True))
    return found | {"status": name_of("status", found["status"]), "task": entry.status}


@pytest.mark.parametrize("without", [None, "sha-ni", "ssse3", "aes-ni", "pclmul"])
def test_digests_are_sha256_whatever_the_cpu_lacks(start, machine, without):
    probed = start(scattered(machine), *(["--without", without] if without else []))
    absent = {"sha-ni": 1, "aes-ni": 2, "ssse3": 7}.get(without, 0)
    assert probed.channel.info["features"] & absent == 0
    chance = random.Random(2)
    for _ in range(60):
        shift = chance.choice([6, 9, 12, 12, 12, 13, 16])
        begin = TEXT + chance.randrange(8 * PAGE)
        length = chance.randrange(1, min(32 * PAGE, 300 << shift))
        entry = probed.run("virtual", start=begin, length=length, granule_shift=shift)
        assert (entry.status, entry.done) == ("ok", length)
        assert [record.key for record in entry.records] == [begin]
        assert entry.digests == expected(begin, length, 1 << shift)
    for first in range(0, 200, 3):  # every case of padding, in lanes of unequal length
        lengths = [first, first + 1, first + 2, *chance.sample(range(300), first % 14)]
        entry = probed.run("buffers", *lengths, parameters=CONTENT[:300])
        assert entry.digests == [sha256(CONTENT[:length]) for length in lengths]


@pytest.mark.parametrize("levels", [4, 5])
@pytest.mark.parametrize("shift", [12, 21, 30])
def test_pages_of_each_size_translate(start, levels, shift):
    machine, size = Machine(levels=levels), 1 << shift
    base = 0xFF11000000000000 if levels == 5 else 0xFFFF888000000000
    pat = 0x1000 if shift > 12 else 0  # no part of a large page's address
    machine.map(base + size, 3 * size, PRESENT | WRITABLE | pat, shift)
    entry = machine.entry_address(base + size, shift)
    assert translation(start(machine), base + size + 0x123) == {
        "status": "ok",
        "physical": 3 * size + 0x123,
        "size": size,
        "remaining": size - 0x123,
        "permissions": 1 | 4,
        "entry": entry,
        "task": "ok",
    }


def test_a_large_page_is_digested_only_as_far_as_it_is_ram(start, machine):
    machine.map(TEXT, 0, PRESENT, 21)
    machine.write(RAM_START, CONTENT)
    probed = start(machine)
    entry = probed.run("virtual", start=TEXT + RAM_START - PAGE, length=9 * PAGE)
    assert gaps(entry) == [("not_ram", TEXT + RAM_START - PAGE, PAGE)]
    assert entry.digests == expected(TEXT, 8 * PAGE, PAGE)
    entry = probed.run("virtual", start=TEXT + SMRAM.start - 2 * PAGE, length=4 * PAGE)
    assert gaps(entry)[-1] == ("smram", TEXT + SMRAM.start, 2 * PAGE)


def test_permissions_are_those_that_every_level_allows(start, machine):
    machine.map(TEXT, RAM_START, PRESENT | WRITABLE | USER)
    slot = machine.entry_address(TEXT, 30)
    entry = int.from_bytes(machine.read(slot, 8), "little")
    probed = start(machine)
    for change, permissions in [(0, 7), (WRITABLE, 6), (USER, 5), (NO_EXECUTE, 3)]:
        probed.hosted.write(slot, (entry ^ change).to_bytes(8, "little"))
        assert translation(probed, TEXT)["permissions"] == permissions


def test_holes_are_skipped_in_a_few_steps(start, machine):
    pages = [0x400000, TEXT, TEXT + 5 * PAGE, TEXT + (64 << 20)]
    for page in pages:
        machine.map(page, RAM_START)
    probed, address, found, steps = start(machine), 0, [], 0
    while address < 1 << 64:
        mapping = translation(probed, address)
        found += [address] * (mapping["status"] == "ok")
        address, steps = address + mapping["remaining"], steps + 1
    assert found == pages
    assert steps < 25


def test_a_large_page_bit_in_the_top_table_maps_nothing(start, machine):
    machine.write(machine.entry_address(TEXT, 39), (PRESENT | LARGE).to_bytes(8, "little"))
    assert translation(start(machine), TEXT)["status"] == "unmapped"


def test_the_root_is_the_tasks_or_the_cpus(start, machine):
    other = machine.new_table()
    machine.map(TEXT, 0x200000)
    machine.map(TEXT, 0x300000, root=other)
    machine.cpus[1].registers["cr3"] = other | 0x801  # with a PCID
    probed = start(machine)
    assert translation(probed, TEXT, cpu=1)["physical"] == 0x300000
    assert translation(probed, TEXT, other)["physical"] == 0x300000
    assert probed.run("translate", 2, start=TEXT).status == "bad_parameters"
    assert probed.run("translate", 0, start=TEXT, cpu=NO_CPU).status == "bad_parameters"
    tasks = [
        probed.task("translate", live, start=TEXT, cpu=cpu, root=machine.root)
        for live, cpu in [(0, 1), (1, 1), (0, NO_CPU)]
    ]
    entries = probed.channel.run(tasks).entries
    assert [entry.records[0].words[1] for entry in entries] == [0x200000, 0x300000, 0x200000]


def test_no_walk_is_kept_from_one_bin_to_the_next(start, machine):
    machine.map(TEXT, 0x200000, shift=21)
    probed = start(machine)
    assert translation(probed, TEXT)["physical"] == 0x200000
    probed.hosted.write(machine.entry_address(TEXT, 21), (0x400081).to_bytes(8, "little"))
    assert translation(probed, TEXT)["physical"] == 0x400000


def test_what_cannot_be_read_is_a_gap_and_the_rest_is_measured(start, machine):
    scattered(machine)
    machine.map(TEXT + PAGE, SMRAM.start)
    machine.map(TEXT + 3 * PAGE, MMIO)
    machine.map(TEXT + 4 * PAGE, 0, flags=0)
    machine.map(TEXT + 5 * PAGE, 0, flags=0)
    probed = start(machine)
    entry = probed.run("virtual", start=TEXT, length=7 * PAGE)
    assert gaps(entry) == [
        ("smram", TEXT + PAGE, PAGE),
        ("not_ram", TEXT + 3 * PAGE, PAGE),
        ("unmapped", TEXT + 4 * PAGE, 2 * PAGE),
    ]
    assert entry.digests == [expected(TEXT, 7 * PAGE, PAGE)[page] for page in (0, 2, 6)]
    wide = probed.run("virtual", start=TEXT, length=2 * PAGE, granule_shift=13)
    assert (gaps(wide), wide.digests) == ([("smram", TEXT, 2 * PAGE)], [])


@pytest.mark.parametrize(("table", "status"), [(SMRAM.start, "smram"), (MMIO, "not_ram")])
def test_page_tables_go_through_the_accessor_too(start, machine, table, status):
    machine.write(machine.entry_address(TEXT, 21), (table | PRESENT).to_bytes(8, "little"))
    probed = start(machine)
    found = translation(probed, TEXT)
    assert (found["status"], found["task"], found["remaining"]) == (status, status, 1 << 21)
    assert probed.run("read", 0, start=TEXT, length=8, root=table).status == status


def test_a_read_crosses_pages_and_stops_at_the_edges_of_ram(start, machine):
    probed = start(scattered(machine))
    entry = probed.run("read", 0, start=TEXT + PAGE - 100, length=200)
    assert entry.records[0].value == CONTENT[PAGE - 100 : PAGE + 100]
    end = RAM_START + len(machine.memory)
    for address, status, detail in [
        (end - 8, "ok", 0),
        (end - 7, "not_ram", end),
        (RAM_START - 1, "not_ram", RAM_START - 1),
        (SMRAM.stop - 1, "smram", SMRAM.stop - 1),
        ((1 << 64) - 9, "not_ram", (1 << 64) - 9),
    ]:
        entry = probed.run("read", 1, start=address, length=8)
        assert (entry.status, entry.detail) == (status, detail)
    assert probed.run("read", 0, start=1 << 60, length=8).status == "unmapped"


def test_a_refusal_that_a_primitive_ignores_is_never_ok(start, machine):
    probed = start(machine)
    ignored = probed.run("try_read", 0, start=SMRAM.start)
    assert (ignored.status, ignored.detail, ignored.records[0].words) == ("smram", SMRAM.start, [0])
    assert probed.run("try_read", 1, start=SMRAM.start).status == "ok"
    assert gaps(probed.run("try_read", 2, start=SMRAM.start)) == [("smram", SMRAM.start, 8)]


def test_clear_words_are_counted_only_where_they_may_be_read(start, machine):
    machine.place(TEXT, bytes(84) + b"\x10" + bytes(2 * PAGE - 85))
    machine.map(TEXT + 2 * PAGE, SMRAM.start)
    probed, everything = start(machine), (1 << 64) - 1
    for offset, stride, most, mask, count in [
        (0, 8, 999, everything, 10),
        (0, 8, 3, everything, 3),
        (4, 16, 999, 0x10, 5),
        (4, 16, 999, 0xEF, PAGE // 16),
        (PAGE - 8, 8, 999, everything, 1),
        (0, everything - 7, 999, everything, 1),
        # These are for a plain read to judge.
        (4, 8, 999, everything, 0),
        (0, 12, 999, 1, 0),
        (0, 0, 999, 1, 0),
        (2 * PAGE, 8, 999, 0, 0),
        (3 * PAGE, 8, 999, 0, 0),
    ]:
        entry = probed.run("count_clear", stride, most, mask, start=TEXT + offset)
        assert (entry.status, entry.records[0].key) == ("ok", count)
    confined = start(machine, "--reveals", "0")
    assert confined.run("count_clear", 8, 999, 1, start=TEXT).status == "confined"


def test_an_empty_or_wrapping_span_is_refused(start, machine):
    probed = start(machine)
    for span in [{"length": 0}, {"length": 1 << 63}, {"length": 1, "granule_shift": 64}]:
        assert probed.run("virtual", start=TEXT, **span).status == "bad_parameters"


def test_a_cpu_outside_long_mode_translates_nothing(start, machine):
    machine.cpus[1].registers["efer"] = 0
    entry = start(scattered(machine)).run("virtual", start=TEXT, length=PAGE, cpu=1)
    assert (entry.status, entry.detail, entry.records) == ("no_paging", 1, [])

"""The hosted Inspector's own input: snapshots, options and operations."""

import os
import struct
from pathlib import Path

import pytest

from hosted_process import Hosted
from rimm_dsl.errors import RimmError
from rimm_firmware.wire.machine import RAM_START, SMRAM, Cpu

RAM_ENTRY = 40 + 2 * 1160 + 32


def patched(content, offset, number):
    return content[:offset] + struct.pack("<I", number) + content[offset + 4 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda _: b"", "not a snapshot"),
        (lambda good: b"X" + good[1:], "not a snapshot"),
        (lambda good: patched(good, 8, 3), "another version"),
        (lambda good: patched(good, 12, 0xFFFFFFFF), "tables are damaged"),
        (lambda good: patched(good, RAM_ENTRY + 32 + 2, 1 << 30), "tables are damaged"),
        (lambda good: good[:1000], "tables are damaged"),
        (lambda good: good[:-1], "memory is damaged or cut short"),
        (lambda good: patched(good, RAM_ENTRY, RAM_START + 1), "memory is damaged"),
        (
            lambda good: good[: RAM_ENTRY - 32] + good[RAM_ENTRY:][:32] + good[RAM_ENTRY:],
            "ranges overlap",
        ),
    ],
)
def test_a_damaged_snapshot_is_named(program, machine, tmp_path, damage, message):
    file = machine.save(tmp_path / "node.snapshot")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(RimmError, match=f"node.snapshot: .*{message}"):
        Hosted(program, file)


@pytest.mark.parametrize(
    "options", [["--workers", "0"], ["--workers"], ["--without", "avx"], ["--root-key", "04"]]
)
def test_bad_options_are_refused(start, machine, options):
    with pytest.raises(RimmError, match=r"usage|out of range|130 hex digits"):
        start(machine, *options)


def test_changes_are_seen_and_never_reach_the_file(start, machine, tmp_path):
    probed = start(machine)
    (file,) = tmp_path.iterdir()
    before = file.read_bytes()
    probed.hosted.write(RAM_START + 4090, b"across pages")
    assert probed.hosted.read(RAM_START + 4090, 12) == b"across pages"
    record = Cpu({"cr0": 7}).encode()
    probed.hosted.ask("set_cpu", struct.pack("<I", 1) + record)
    assert probed.hosted.ask("get_cpu", struct.pack("<I", 1)) == record
    assert probed.run("register", 0, cpu=1).records[0].words == [7]
    probed.hosted.close()
    assert file.read_bytes() == before


def test_a_bad_request_gets_an_error_and_the_next_one_an_answer(start, machine):
    hosted = start(machine).hosted
    for operation, body in [
        ("read", struct.pack("<QI", SMRAM.start, 1)),
        ("read", b""),
        ("write", struct.pack("<QB", 0, 1)),
        ("get_cpu", struct.pack("<I", 2)),
        ("smi", bytes(65537)),
        ("evict", struct.pack("<Q", 0)),
        ("compare", b"\x09"),
        ("use_workers", b"\x02"),
        ("use_twin", b"\x02"),
        ("find_pauses", b""),
        ("fault", b""),
        ("fault", b"\x06"),
        ("fault", b"\x01no such primitive"),
        ("key", b""),
    ]:
        with pytest.raises(RimmError, match="says"):
            hosted.ask(operation, body)
        assert hosted.read(RAM_START, 1) == b"\0"


def test_the_workers_swap_their_cores(start, machine):
    probed = start(machine, "--workers", "2")
    threads = sorted(int(x.name) for x in Path(f"/proc/{probed.hosted.process.pid}/task").iterdir())
    cores = sorted(os.sched_getaffinity(0)) * 2
    for expected in (cores[:2], cores[1::-1], cores[:2]):
        assert [os.sched_getaffinity(thread) for thread in threads] == [{x} for x in expected]
        assert probed.run("physical", start=RAM_START, length=4096).status == "ok"
        probed.hosted.ask("change_cores")


def pauses_ns(hosted):
    return [pause for (pause,) in struct.iter_unpack("<Q", hosted.ask("find_pauses"))]


def test_the_twin_repeats_bins_that_the_deadline_cut(start, machine):
    probed = start(machine)
    probed.hosted.ask("use_twin", b"\x01")
    for _ in range(2):
        for budget_us in (1, 20, 50):
            entry = probed.run("physical", start=RAM_START, length=1 << 20, budget_us=budget_us)
            assert entry.status == "partial"
        assert len(pauses_ns(probed.hosted)) == 3


def test_a_twin_that_sees_other_memory_is_not_believed(start, machine):
    probed = start(machine)
    probed.hosted.ask("use_twin", b"\x01")
    probed.hosted.write(RAM_START, b"changed")
    probed.run("physical", start=RAM_START, length=4096)
    with pytest.raises(RimmError, match="same Results"):
        pauses_ns(probed.hosted)

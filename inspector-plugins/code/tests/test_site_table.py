"""The Task that the judge sends for one page's sites, which no call in the language makes."""

import hashlib
import random
import struct

import pytest

from hosted_process import Hosted
from rimm_firmware import build_hosted
from rimm_firmware.wire.machine import Machine
from rimm_firmware.wire.messages import Task

BASE = 0xFFFFFFFF81000000
MEMORY = random.Random(5).randbytes(5 * 4096)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    machine = Machine()
    machine.place(BASE, MEMORY)
    snapshot = machine.save(tmp_path_factory.mktemp("code") / "snapshot")
    with Hosted(build_hosted(sanitize=True), snapshot) as hosted:
        channel = hosted.connect()
        primitive = channel.primitives["rimm/code"]

        def run(start, length, data):
            return channel.run([Task(primitive, BASE + start, length, data=data)]).entries[0]

        yield run


def test_the_digest_and_the_sites_that_cross_the_pages_edges(run):
    runs = [0, 5, 255, 0, 45, 255, 0, 100, *[255, 0] * 13, 120, 6]
    entry = run(4094, 4101, struct.pack("<HH", 2, 4096) + bytes(runs))
    assert (entry.status, entry.digests) == ("ok", [hashlib.sha256(MEMORY[4096:8192]).digest()])
    returned = b"".join(record.value for record in entry.records[1:])
    assert returned == MEMORY[4094:4099] + MEMORY[4399:4754] + MEMORY[8189:8195]


def test_the_sites_of_several_pages_come_without_a_digest(run):
    rng, runs, listed, at = random.Random(2), [], b"", 0
    while at < len(MEMORY) - 300:
        skip, count = rng.choice([0, 1, 7, 200]), rng.randrange(20)
        runs += [skip, count]
        listed += MEMORY[at + skip :][:count]
        at += skip + count
    entry = run(0, len(MEMORY), bytes(4) + bytes(runs))
    assert (entry.status, entry.digests) == ("ok", [])
    assert b"".join(record.value for record in entry.records) == listed


@pytest.mark.parametrize(
    ("length", "data"),
    [
        (16, b"\0\0"),
        (16, b"\0\0\0\0\1"),
        (16, b"\1\0\x10\0"),
        (16, b"\0\0\0\0\x10\1"),
        (21000, bytes(4)),
    ],
)
def test_a_table_that_does_not_fit_its_span_is_refused(run, length, data):
    assert run(0, length, data).status == "bad_parameters"


def test_no_table_ends_the_inspector(run):
    rng, statuses = random.Random(1), set()
    for _ in range(300):
        header = struct.pack("<HH", rng.randrange(300), rng.randrange(4200))
        data = header + rng.randbytes(2 * rng.randrange(40))
        statuses.add(run(rng.randrange(16384), rng.randrange(1, 8300), data).status)
    assert statuses == {"ok", "bad_parameters", "unmapped"}

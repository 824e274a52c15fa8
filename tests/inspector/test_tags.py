"""Keyed tags: what they cover, which bytes they are taken from, and when there are none."""

import hashlib
import random
from itertools import pairwise

import pytest

from rimm_firmware.wire import CONSTANTS, ENUMS
from rimm_firmware.wire.machine import PAGE, RAM_START

TEXT = 0xFFFFFFFF81000000
RUN = CONSTANTS["tag_run"]
CONTENT = random.Random(3).randbytes(40 * PAGE)
TAGS, BOTH = ENUMS["task_flag"]["tags"], ENUMS["task_flag"]["tagged_digests"]
REVEAL = ENUMS["reveal"]


def pieces(start, length, size):
    cuts = [start, *range(start - start % size + size, start + length, size), start + length]
    return [(a, CONTENT[a - TEXT : b - TEXT]) for a, b in pairwise(cuts)]


def digests(start, length):
    return [hashlib.sha256(content).digest() for _, content in pieces(start, length, PAGE)]


def tags(channel, start, length):
    return b"".join(channel.tag(at, content) for at, content in pieces(start, length, RUN))


def records(entry):
    return [(record.kind, record.key, record.value) for record in entry.records]


def scattered(machine, hole=None):
    for at in reversed(range(0, len(CONTENT), PAGE)):
        if at != hole:
            machine.place(TEXT + at, CONTENT[at : at + PAGE])
    return machine


@pytest.mark.parametrize("options", [[], ["--without", "aes-ni"]])
def test_a_tag_is_the_gmac_of_its_run(start, machine, options):
    probed, chance = start(scattered(machine), *options), random.Random(4)
    channel = probed.channel
    assert channel.info["features"] & ENUMS["feature"]["tags"]
    for _ in range(40):
        begin, length = TEXT + chance.randrange(8 * PAGE), chance.randrange(1, 32 * PAGE)
        entry = probed.run("virtual", start=begin, length=length, flags=TAGS)
        assert (entry.status, entry.done) == ("ok", length)
        assert entry.elements == len(digests(begin, length))
        assert records(entry) == [("tags", begin, tags(channel, begin, length))]

        entry = probed.run("virtual", start=begin, length=length, flags=BOTH)
        assert records(entry) == [
            ("tagged_digests", at, channel.tag(at, run) + b"".join(digests(at, len(run))))
            for at, run in pieces(begin, length, RUN)
        ]


def test_each_channel_has_tags_of_its_own_on_every_cpu(start, machine):
    probed, seen = start(scattered(machine), "--workers", "2"), set()
    task = probed.task("virtual", start=TEXT, length=len(CONTENT), flags=TAGS)
    for _ in range(4):
        channel = probed.hosted.connect()
        (value,) = {entry.records[0].value for entry in channel.run([task] * 40).entries}
        assert value == tags(channel, TEXT, len(CONTENT))
        seen.add(value)
    assert len(seen) == 4


def test_a_task_stops_only_between_runs(start, machine):
    probed = start(scattered(machine))
    entry = probed.run("virtual", start=TEXT + PAGE, length=9 * PAGE, flags=TAGS, budget_us=0)
    assert (entry.status, entry.done) == ("partial", RUN - PAGE)
    assert records(entry) == [("tags", TEXT + PAGE, tags(probed.channel, TEXT + PAGE, RUN - PAGE))]


@pytest.mark.parametrize("flags", [TAGS, BOTH])
def test_a_run_with_a_hole_has_digests_and_a_gap_and_no_tag(start, machine, flags):
    probed = start(scattered(machine, hole=RUN + PAGE))
    entry = probed.run("virtual", start=TEXT, length=3 * RUN, flags=flags)
    tagged = "tags" if flags == TAGS else "tagged_digests"
    assert [(kind, key - TEXT) for kind, key, _ in records(entry)] == [
        (tagged, 0),
        ("digests", RUN),
        ("gap", RUN + PAGE),
        ("digests", RUN + 2 * PAGE),
        (tagged, 2 * RUN),
    ]
    assert entry.digests == digests(TEXT + RUN, PAGE) + digests(TEXT + RUN + 2 * PAGE, 2 * PAGE)


def test_a_page_that_changes_between_its_digest_and_its_tag_gives_both_for_one_content(
    start, machine
):
    probed = start(machine)
    contents = [bytes([first]) + bytes(PAGE - 1) for first in range(256)]
    by_digest = {hashlib.sha256(content).digest(): content for content in contents}
    # A Bin that times its phases reads the clock between the two, and each reading is a change.
    probed.hosted.ask("fault", bytes([ENUMS["fault"]["restless"]]))
    task, seen = probed.task("physical", start=RAM_START, length=PAGE, flags=BOTH), set()
    for _ in range(3):
        result = probed.channel.run([task], options=ENUMS["option"]["time_phases"])
        (record,) = result.entries[0].records
        tag, digested = record.value[:16], by_digest[record.value[16:]]
        assert tag == probed.channel.tag(RAM_START, digested)
        seen.add(digested)
    assert len(seen) == 3


@pytest.mark.parametrize("flags", [TAGS, BOTH])
@pytest.mark.parametrize(
    ("options", "signed"),
    [
        ([], True),
        (["--without", "pclmul"], False),
        (["--reveals", str(REVEAL["registers"] | REVEAL["msrs"] | REVEAL["translations"])], False),
    ],
    ids=["signed", "no PCLMUL", "confined"],
)
def test_digests_come_where_there_may_be_no_tag(start, machine, options, signed, flags):
    probed = start(scattered(machine), *options)
    assert bool(probed.channel.info["features"] & ENUMS["feature"]["tags"]) == signed
    task = probed.task("virtual", start=TEXT, length=2 * RUN, flags=flags)
    (entry,) = probed.channel.run([task], signed=signed).entries
    assert records(entry) == [("digests", TEXT, b"".join(digests(TEXT, 2 * RUN)))]


def test_granules_of_another_size_get_digests(start, machine):
    probed = start(scattered(machine))
    entry = probed.run("virtual", start=TEXT, length=RUN, granule_shift=14, flags=TAGS)
    assert records(entry) == [("digests", TEXT, hashlib.sha256(CONTENT[:RUN]).digest())]

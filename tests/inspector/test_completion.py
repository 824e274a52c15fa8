"""The core holds each primitive to what it was asked, and counts what it examined."""

import pytest

from rimm_firmware.wire import ENUMS
from rimm_firmware.wire.machine import PAGE, RAM_START

UNIT, RECORD = (0, 0, 0), (7, 0, 0)
ASKED, OPENED, ADVANCED, ENDED = ((6, event, 0) for event in range(4))


def read(offset, length=8):
    return (1, RAM_START + offset, length)


def gap(offset, length):
    return (2, RAM_START + offset, length)


def pass_over(offset, length):
    return (3, RAM_START + offset, length)


def owe(count):
    return (4, count, 0)


def settle(count):
    return (5, count, 0)


def suspend(done):
    return (8, done, 0)


def loop(*offsets):
    return [call for offset in offsets for call in (UNIT, read(offset))]


def run(probed, calls, length=0, offset=0, name="script", **fields):
    words = [word for call in calls for word in call]
    return probed.run(name, *words, start=RAM_START + offset, length=length, **fields)


# Each is the calls, the length of the span, and the elements, or None if it is incomplete.
SCRIPTS = {
    "nothing": ([], 0, None),
    "a record of nothing": ([RECORD], 0, None),
    "a read with no record": ([read(0)], 0, None),
    "one value": ([read(0), RECORD], 0, 1),
    "a span that is not read": ([RECORD], PAGE, None),
    "reads outside the span": ([read(PAGE), RECORD], PAGE, None),
    "half of the granules": ([read(0, PAGE)], 2 * PAGE, None),
    "all but a middle granule": ([read(0, PAGE), read(2 * PAGE, PAGE)], 3 * PAGE, None),
    "a part of each granule": ([read(0), read(PAGE)], 2 * PAGE, 2),
    "granules in any order": ([read(n * PAGE, PAGE) for n in (4, 1, 3, 0, 2)], 5 * PAGE - 1, 5),
    "backwards": (loop(*range(80 * PAGE - 8, -1, -PAGE)), 80 * PAGE, 80),
    "a gap and a part passed over": ([gap(0, PAGE), pass_over(PAGE, PAGE)], 2 * PAGE, 2),
    "every word": (loop(0, 8, 16, 24), 32, 1),
    "the first word": (loop(0), 32, None),
    "all but the last word": (loop(0, 8, 16), 32, None),
    "a field of each entry": (loop(8, 72, 136), 192, 1),
    "a field of all but the last entry": (loop(8, 72), 192, None),
    "less of the last entry than of the first": ([UNIT, read(0), read(8), UNIT, read(16)], 32, 1),
    "a debt that is paid": ([owe(3), settle(1), settle(2)], 0, 3),
    "a debt that is not": ([owe(3), read(0), RECORD, settle(2)], 0, None),
    "a debt beside a span": ([owe(1), read(0, PAGE)], PAGE, None),
    "nothing to examine": ([owe(0)], 0, 0),
    "a walk": ([ASKED, OPENED, ADVANCED, ADVANCED, ENDED], 0, 2),
    "an empty walk": ([ASKED, OPENED, ENDED], 0, 0),
    "a walk that is not opened": ([ASKED, read(0), RECORD], 0, None),
    "a walk that is left": ([ASKED, OPENED, ADVANCED, read(0), RECORD], 0, None),
    "one walk of two": ([ASKED, ASKED, OPENED, ENDED], 0, None),
    "an element left in debt": ([OPENED, ADVANCED, owe(2), ADVANCED, owe(0), ENDED], 0, None),
    "an element left at a gap": ([OPENED, ADVANCED, owe(2), gap(0, 8), ADVANCED, ENDED], 0, 0),
}


def test_success_counts_only_for_work_that_was_done(start, machine):
    probed = start(machine)
    for name, (calls, length, elements) in SCRIPTS.items():
        entry = run(probed, calls, length)
        wanted = ("incomplete", 0, 0) if elements is None else ("ok", length, elements)
        assert (name, entry.status, entry.done, entry.elements) == (name, *wanted)


def test_an_incomplete_task_keeps_its_records_and_names_where_it_stopped(start, machine):
    entry = run(start(machine), [*loop(0, 8), RECORD], 32)
    assert (entry.status, entry.detail, len(entry.records)) == ("incomplete", RAM_START + 16, 1)


def test_a_suspended_task_cannot_claim_granules_that_it_did_not_touch(start, machine):
    probed = start(machine)
    assert run(probed, [read(0, PAGE), suspend(PAGE + 1)], 3 * PAGE).status == "incomplete"
    entry = run(probed, [read(0, PAGE + 8), suspend(PAGE + 8)], 3 * PAGE)
    assert (entry.status, entry.done, entry.elements) == ("partial", PAGE + 8, 1)
    rest = run(probed, [read(PAGE + 8, 2 * PAGE - 8)], 2 * PAGE - 8, offset=PAGE + 8)
    assert (rest.status, rest.elements) == ("ok", 2)


def test_the_last_entry_of_a_table_may_come_in_a_task_by_itself(start, machine):
    probed = start(machine)
    assert run(probed, [*loop(0), suspend(64)], 128).status == "partial"
    assert run(probed, loop(64), 64, offset=64).status == "ok"
    assert run(probed, loop(64), 128, offset=64).status == "incomplete"
    assert run(probed, loop(0), 64, name="split_script").status == "ok"


def test_a_resumed_task_that_does_nothing_is_incomplete(start, machine):
    probed = start(machine)
    assert run(probed, [], cursor=b"1").status == "incomplete"
    assert run(probed, [UNIT], cursor=b"1").status == "ok"


@pytest.mark.parametrize(("fault", "digests"), [("nothing", [0]), ("half", range(4, 12))])
def test_a_fault_stops_only_the_primitive_that_it_names(start, machine, fault, digests):
    probed = start(machine)
    span = probed.task("physical", start=RAM_START, length=16 * PAGE)
    tasks = [span, span, probed.task("count", 3)]
    probed.hosted.ask("fault", bytes([ENUMS["fault"][fault]]) + b"physical")
    entries = probed.channel.run(tasks).entries
    assert [entry.status for entry in entries] == ["incomplete", "incomplete", "ok"]
    assert len(entries[0].digests) == len(entries[1].digests) in digests
    probed.hosted.ask("fault", bytes([ENUMS["fault"]["none"]]))
    assert [entry.elements for entry in probed.channel.run(tasks).entries] == [16, 16, 3]

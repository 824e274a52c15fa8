"""Frames that are longer than the mailbox, which pass it in Parts."""

import hashlib
import random
import struct

import pytest

from rimm_dsl.errors import RimmError
from rimm_firmware.wire import LAYOUTS, name_of
from rimm_firmware.wire.machine import PAGE, RAM_START
from rimm_firmware.wire.messages import encode_bin
from wire_client import RefusedError, body_of, header

HEADER = LAYOUTS["header"]
WINDOW = 1792


def kind(frame):
    return name_of("kind", HEADER.unpack(frame)["kind"])


def part(total, offset, content):
    return header("part", 8 + len(content)) + struct.pack("<II", total, offset) + content


def more(offset):
    return header("more", 4) + struct.pack("<I", offset)


def parts_of(frame, window=WINDOW):
    step = window - HEADER.size - 8
    return [part(len(frame), at, frame[at : at + step]) for at in range(0, len(frame), step)]


def carry(smi, frame, window):
    *first, last = parts_of(frame, window)
    for piece in first:
        assert kind(smi(piece)) == "more"
    answer, joined = smi(last), b""
    while kind(answer) == "part":
        assert len(answer) <= window
        total, offset = struct.unpack_from("<II", answer, HEADER.size)
        assert offset == len(joined)
        joined += answer[HEADER.size + 8 :]
        answer = joined if len(joined) == total else smi(more(len(joined)))
    return answer


def long_bin(probed):
    """A sealed Bin of 9 KiB, whose Result has 8 KiB."""
    tasks = [probed.task("physical", *[0] * 1100, start=RAM_START, length=256 * PAGE)]
    return probed.channel.seal(encode_bin(tasks))


@pytest.mark.parametrize(("size", "window"), [(4096, WINDOW), (5000, 2240), (16384, 7936)])
def test_a_long_bin_and_its_result_pass_a_small_mailbox(start, machine, size, window):
    content = random.Random(size).randbytes(256 * PAGE)
    machine.write(RAM_START, content)
    probed = start(machine, "--mailbox", size)
    assert probed.channel.board["mailbox_size"] == size
    result = probed.channel.open(carry(probed.hosted.smi, long_bin(probed), window))
    pages = (content[at : at + PAGE] for at in range(0, len(content), PAGE))
    assert result.entries[0].digests == [hashlib.sha256(page).digest() for page in pages]
    assert result.head["rejects"] == 0
    with pytest.raises(RimmError, match="does not fit"):
        probed.hosted.smi(bytes(window + 1))


def test_parts_that_do_not_make_a_frame_are_refused_and_leave_the_channel(start, machine):
    probed = start(machine, "--mailbox", 4096)
    frame = long_bin(probed)
    pieces = parts_of(frame)
    flipped = pieces[2][:-1] + bytes([pieces[2][-1] ^ 1])
    cases = [
        ("malformed", [pieces[1]]),
        ("malformed", [pieces[0], pieces[2]]),
        ("malformed", [pieces[0], pieces[1], pieces[1]]),
        ("malformed", [pieces[0], header("knock", 0), pieces[1]]),
        ("malformed", [pieces[0], part(len(frame) + 1, 1760, bytes(1760))]),
        ("malformed", [part(65537, 0, bytes(100))]),
        ("malformed", [part(10, 0, bytes(11))]),
        ("malformed", [part(10, 0, bytes(10))]),
        ("malformed", [part(10, 0, b"")]),
        ("malformed", [part(100, 0, frame[:100])]),
        ("malformed", [header("part", WINDOW) + struct.pack("<II", 9000, 0)]),
        ("malformed", [frame[:WINDOW]]),
        ("malformed", [more(0)]),
        ("bad_seal", [*pieces[:2], flipped, *pieces[3:]]),
    ]
    for reason, frames in cases:
        answers = [probed.hosted.smi(each) for each in frames]
        with pytest.raises(RefusedError, match=reason):
            body_of(answers[-1], "result")
    result = probed.channel.open(carry(probed.hosted.smi, frame, WINDOW))
    assert (result.entries[0].status, result.head["rejects"]) == ("ok", len(cases))


def test_nothing_past_the_end_of_a_response_can_be_asked_for(start, machine):
    probed = start(machine, "--mailbox", 4096)
    *_, first = [probed.hosted.smi(piece) for piece in parts_of(long_bin(probed))]
    (total,) = struct.unpack_from("<I", first, HEADER.size)
    assert len(probed.hosted.smi(more(total - 1))) == HEADER.size + 8 + 1
    assert kind(probed.hosted.smi(more(total))) == "refused"
    assert kind(probed.hosted.smi(more(0))) == "refused"

"""Frames that are longer than the mailbox, which pass it in Parts."""

import hashlib
import random
import struct

import pytest

from rimm_dsl.errors import RimmError
from rimm_firmware.wire.machine import PAGE, RAM_START
from rimm_firmware.wire.messages import encode_bin
from wire_client import RefusedError, body_of, header
from wire_parts import HEADER, WINDOW, carry, kind, more, part, parts_of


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

"""Carries a frame through a small mailbox, in Parts."""

import struct

from rimm_firmware.wire import LAYOUTS, name_of
from wire_client import header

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

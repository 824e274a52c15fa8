"""A snapshot whose kernel changes before every SMI, as a running one may.

`rimmd scan --hosted` takes any program that speaks the hosted Inspector's protocol. This one stands
between the two, and writes to the Inspector's memory.
"""

import json
import struct
import subprocess
import sys
from itertools import cycle

ENVELOPE = struct.Struct("<IB")
SMI, WRITE = 1, 3


def program(folder, hosted, turns):
    """Each turn is a list of (physical address, bytes), and the turns are taken in a cycle."""
    plan = folder / "turns.json"
    plan.write_text(json.dumps([[(at, data.hex()) for at, data in turn] for turn in turns]))
    script = folder / "changing"
    script.write_text(f'#!/bin/sh\nexec {sys.executable} {__file__} {hosted} {plan} "$@"\n')
    script.chmod(0o755)
    return script


def receive(stream):
    head = stream.read(ENVELOPE.size)
    return head and head + stream.read(ENVELOPE.unpack(head)[0])


def send(stream, message):
    stream.write(message)
    stream.flush()


def main(hosted, plan, *options):
    with open(plan) as file:  # noqa: PTH123
        turns = cycle(json.load(file))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([hosted, *options], **pipes) as inspector:
        send(sys.stdout.buffer, receive(inspector.stdout))
        while request := receive(sys.stdin.buffer):
            for at, data in next(turns) if ENVELOPE.unpack_from(request)[1] == SMI else ():
                body = struct.pack("<Q", at) + bytes.fromhex(data)
                send(inspector.stdin, ENVELOPE.pack(len(body), WRITE) + body)
                receive(inspector.stdout)
            send(inspector.stdin, request)
            send(sys.stdout.buffer, receive(inspector.stdout))


if __name__ == "__main__":
    main(*sys.argv[1:])

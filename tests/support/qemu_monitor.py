"""Gives commands to a QEMU that a test has started."""

import json
import socket


def qmp(path, command, **arguments):
    """What one QMP command returns."""
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(str(path))
        with line.makefile("rw") as stream:
            for name, given in (("qmp_capabilities", {}), (command, arguments)):
                print(json.dumps({"execute": name, "arguments": given}), file=stream, flush=True)
                answer = next(x for x in map(json.loads, stream) if {"return", "error"} & set(x))
                assert "error" not in answer, answer
    return answer["return"]


def dump_guest(path, file, format="elf", paging=False):
    """Has QEMU write its guest's memory to `file`."""
    qmp(path, "dump-guest-memory", paging=paging, protocol=f"file:{file}", format=format)
    return file

"""Digests from SMM equal those of the same memory as QEMU itself reads it."""

import hashlib
import json
import socket
import struct
from itertools import pairwise

import pytest

from rimm_compiler.loading import load_target

pytestmark = pytest.mark.lab

PAGE = 4096


def through_qemu(node, command, address, length, file):
    request = {
        "val": struct.unpack("q", struct.pack("Q", address))[0],
        "size": length,
        "filename": str(file),
    }
    with socket.socket(socket.AF_UNIX) as monitor:
        monitor.connect(str(node.folder / "qmp.sock"))
        monitor.sendall(b'{"execute": "qmp_capabilities"}')
        monitor.sendall(json.dumps({"execute": command, "arguments": request, "id": 1}).encode())
        answer = next(reply for reply in map(json.loads, monitor.makefile()) if "id" in reply)
    assert "return" in answer, answer
    return file.read_bytes()


def digests_in(evidence):
    """Every digest in the Inspector's signed Results, by address, read without the runtime."""
    found = {}
    for exchange in json.loads(evidence.read_text())["exchanges"]:
        result, at = bytes.fromhex(exchange["result"])[:-64], 76
        while at < len(result):
            cursor, length = struct.unpack_from("<HH", result, at + 24)
            at += 28 + cursor
            end = at + length
            while at < end:
                kind, _, label, _, size, key = struct.unpack_from("<BBBBHQ", result, at)
                for offset in range(0, size if kind == 1 else 0, 32):
                    found[key] = result[at + 14 + offset :][:32]
                    key = (key | (PAGE - 1)) + 1
                at += 14 + size + label
    return found


@pytest.mark.parametrize("which", ["node", "node_612"])
def test_smm_and_qemu_agree_on_every_page(request, which, tmp_path):
    node = request.getfixturevalue(which)
    pack, evidence = tmp_path / "pages.rimm", tmp_path / "evidence.json"
    pack.write_text(
        """
        check text { measure memory(@_stext + 123 .. @_etext) }
        check low { measure physical(0x10000, length: 64KiB) }
        """
    )
    scan = node.scan(pack, "--sign-bins", "--evidence", evidence, status=2)
    assert scan.json["node"]["platform"] == "smm"
    # The guest's own word on its base, which the scan must have found without it.
    base = int(node.exec("grep -m1 ' _text$' /proc/kallsyms").split()[0], 16)
    assert int(scan.json["node"]["kernel_base"], 16) == base
    assert len(scan.json["node"]["anchors"]) >= 2

    target = load_target(node.kernel)
    first, last = (
        target.symbols.address(s) - target.link_base + base for s in ("_stext", "_etext")
    )
    found = digests_in(evidence)
    for command, start, end in ("memsave", first + 123, last), ("pmemsave", 0x10000, 0x20000):
        memory = through_qemu(node, command, start, end - start, tmp_path / "dump")
        edges = [start, *range((start | (PAGE - 1)) + 1, end, PAGE), end]
        expected = {
            low: hashlib.sha256(memory[low - start : high - start]).digest()
            for low, high in pairwise(edges)
        }
        assert {address: found.get(address) for address in expected} == expected
    assert scan.checks["text"]["bytes"] == last - first - 123

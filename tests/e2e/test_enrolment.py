"""When the Inspector does not come, no key that turns up later takes its place."""

import json
import socket
import struct
import subprocess

import pytest

from harness import RIMM, rimm
from lab_nodes import described
from rimm_firmware import build_firmware
from rimm_firmware.wire import CONSTANTS
from rimm_lab.rimmd import root_public_key
from waiting import until

pytestmark = pytest.mark.lab

PIN, KEY = slice(0x100, 0x100 + 65), b"\4" * 65
# The OS tells the lab that it is up only once a line has come on its third serial port.
SLOW_INIT = """#!/bin/ash
/bin/mkdir -p /early && /bin/mount -t devtmpfs none /early
{ echo the-os-runs > /early/ttyS0; read -r line; } < /early/ttyS2
exec /init
"""


def test_a_key_that_comes_while_the_os_boots_is_not_pinned(kernel, tmp_path):
    node, log, init = tmp_path / "node", tmp_path / "node/console.log", tmp_path / "slow"
    init.write_text(SLOW_INIT)
    init.chmod(0o755)
    flags = ["--copy", f"{init}:/slow", "--append", "rdinit=/slow"]
    flags += ["--qemu-arg=-serial", f"--qemu-arg=unix:{tmp_path / 'go'},server=on,wait=off"]
    # This Inspector looks for a TPM, and never writes to the HCM's mailbox.
    flags += ["--firmware", build_firmware(root_public_key(), in_band=True)]
    command = [RIMM, "lab", "up", node, "--kernel", kernel, "--json", *flags]
    try:
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE) as up,
            socket.socket(socket.AF_UNIX) as port,
        ):
            until(lambda: up.poll() or (log.exists() and b"os-runs" in log.read_bytes()))
            with (node / "mailbox").open("r+b", buffering=0) as mailbox:
                mailbox.write(b"RIMI" + struct.pack("<HH", CONSTANTS["version"], 1) + KEY)
            port.connect(str(tmp_path / "go"))
            port.sendall(b"go\n")
            until(
                lambda: (
                    (node / "mailbox").read_bytes()[PIN] == KEY
                    or described(node)["state"]["kind"] != "booting"
                ),
            )
            assert (node / "mailbox").read_bytes()[PIN] == bytes(65)
            state = json.load(up.stdout)["state"]
        assert state["kind"] == "failed"
        assert "after the firmware" in state["reason"]
    finally:
        rimm("lab", "down", node, status=None)

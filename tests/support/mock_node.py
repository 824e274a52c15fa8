"""A node for a daemon to watch, with no QEMU."""

import json
import math
import os
import secrets
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import nullcontext, suppress
from functools import cache

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from background_server import serve
from hosted_process import Hosted, hosted_program
from other_machine import parse_cpu, stand
from rimm_lab.rimmd import root_public_key


@cache
def _root_key():
    key = load_pem_public_key(root_public_key().read_bytes())
    return key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint).hex()


class OperatorsInspector(Hosted):
    def __init__(self, snapshot, options):
        command = [hosted_program(), "--snapshot", snapshot, "--root-key", _root_key()]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen([*command, *options], **pipes)
        self.identity = self._reply()


class MockNode:
    """The hosted Inspector behind an HCM's socket, which a test can change, reboot and hang.

    Unlike a real HCM it grants every claim, so that only the leases keep daemons apart.
    `callers` lists the process behind each run of SMIs. A connection is closed after `cut_after`
    SMIs, and `around_smi` gives the context in which each is raised. `options` are those of
    `rimm-hosted`.
    """

    def __init__(self, folder, snapshot, *options):
        self.options = options
        self.folder, self.snapshot, self.inspector = folder, snapshot, None
        self.lock, self.callers, self.boots = threading.RLock(), [], 0
        self.cut_after, self.around_smi = math.inf, nullcontext
        self.awake = threading.Event()
        self.awake.set()
        self.reboot()
        node = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                peer = self.request.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                caller, boots, asked_at = int.from_bytes(peer[:4], "little"), node.boots, 0
                smis = 0
                with suppress(OSError, ValueError):
                    self.wfile.write(b'{"rimm_hcm": 1}\n')
                    for line in self.rfile:
                        node.awake.wait()
                        request = json.loads(line)
                        smis += request["op"] == "exchange"
                        if smis > node.cut_after:
                            return
                        with node.lock:
                            answer = {"id": request["id"]}
                            # A real boot takes a second at least, and its HCM raises no SMI.
                            booting = boots != node.boots and time.monotonic() < asked_at + 1
                            if request["op"] == "exchange" and booting:
                                answer["error"] = {"cause": "the node is booting", "cure": ""}
                            else:
                                answer["ok"] = node.answer(request, caller)
                            if request["op"] in ("exchange", "reset"):
                                boots, asked_at = node.boots, time.monotonic()
                        self.wfile.write(json.dumps(answer).encode() + b"\n")

        folder.mkdir()
        short = os.open(folder, os.O_RDONLY)
        self.server = serve(
            socketserver.ThreadingUnixStreamServer(f"/proc/self/fd/{short}/hcm.sock", Handler)
        )
        os.close(short)

    def answer(self, request, caller):
        with self.lock:
            if request["op"] == "exchange":
                self.callers += [caller] if self.callers[-1:] != [caller] else []
                self.smis += 1
                with self.around_smi():
                    frame = self.inspector.smi(bytes.fromhex(request["frame"]))
                return {"frame": frame.hex(), "smis_raised": self.smis}
            if request["op"] == "reset":
                self.reboot()
            state = {"kind": "ready", "key": self.inspector.identity.hex()}
            plain = {"transport": "hosted", "emulated": False, "alerts": []}
            return {"boot_id": self.boot_id, "state": state, **plain}

    def reboot(self, snapshot=None):
        with self.lock:
            if self.inspector:
                self.inspector.close()
            self.snapshot = snapshot or self.snapshot
            self.inspector = OperatorsInspector(self.snapshot, self.options)
            self.boot_id, self.smis = secrets.token_hex(16), 0
            self.boots += 1

    def flip_cr0(self, bit, cpu=1):
        """A drill. A second call undoes it."""
        cpu = cpu.to_bytes(4, "little")
        with self.lock:
            record = bytearray(self.inspector.ask("get_cpu", cpu))
            record[bit // 8] ^= 1 << bit % 8
            self.inspector.ask("set_cpu", cpu + record)

    def set_in_guest(self, cpu, in_guest):
        """Whether each SMI finds this CPU running a guest."""
        number = cpu.to_bytes(4, "little")
        with self.lock:
            state = parse_cpu(self.inspector.ask("get_cpu", number))
            stand(state, "cpu_in_guest" if in_guest else "ok")
            self.inspector.ask("set_cpu", number + state.encode())

    def stray_smi(self):
        """An SMI that the HCM did not raise, with nonsense in the mailbox."""
        with self.lock:
            self.inspector.smi(bytes(64))

    def close(self):
        self.awake.set()
        self.server.shutdown()
        self.server.server_close()
        with self.lock:
            self.inspector.close()

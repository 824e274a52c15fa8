"""What stands around a daemon under test: nodes, a webhook's receiver and a PostgreSQL server."""

import json
import os
import secrets
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from rimm_cli.runtime import root_public_key
from rimm_compiler.firmware import build_hosted
from rimm_compiler.wire.process import Hosted

NOBODY = 65534


@cache
def hosted_program():
    return build_hosted()


@cache
def _root_key():
    key = load_pem_public_key(root_public_key().read_bytes())
    return key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint).hex()


def _serve(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    return server


class _OperatorsInspector(Hosted):
    def __init__(self, snapshot):
        command = [hosted_program(), "--snapshot", snapshot, "--root-key", _root_key()]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(command, **pipes)
        self.identity = self._reply()


class MockNode:
    """The hosted Inspector behind an HCM's socket, which a test can change, reboot and hang.

    Unlike a real HCM it grants every claim, so that only the leases keep daemons apart.
    `callers` lists the process behind each run of SMIs.
    """

    def __init__(self, folder, snapshot):
        self.folder, self.snapshot, self.inspector = folder, snapshot, None
        self.lock, self.callers, self.boots = threading.RLock(), [], 0
        self.awake = threading.Event()
        self.awake.set()
        self.reboot()
        node = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                peer = self.request.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                caller, boots, asked_at = int.from_bytes(peer[:4], "little"), node.boots, 0
                with suppress(OSError, ValueError):
                    self.wfile.write(b'{"rimm_hcm": 1}\n')
                    for line in self.rfile:
                        node.awake.wait()
                        request = json.loads(line)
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
        self.server = _serve(
            socketserver.ThreadingUnixStreamServer(f"/proc/self/fd/{short}/hcm.sock", Handler)
        )
        os.close(short)

    def answer(self, request, caller):
        with self.lock:
            if request["op"] == "exchange":
                self.callers += [caller] if self.callers[-1:] != [caller] else []
                self.smis += 1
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
            self.inspector = _OperatorsInspector(self.snapshot)
            self.boot_id, self.smis = secrets.token_hex(16), 0
            self.boots += 1

    def flip_cr0(self, bit, cpu=1):
        """A drill. A second call undoes it."""
        cpu = cpu.to_bytes(4, "little")
        with self.lock:
            record = bytearray(self.inspector.ask("get_cpu", cpu))
            record[bit // 8] ^= 1 << bit % 8
            self.inspector.ask("set_cpu", cpu + record)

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


class Webhook:
    """Keeps what it is sent while `status` is 200."""

    def __init__(self, tls=None):
        self.status, self.messages, self.tokens, self.refused = 200, [], set(), 0
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(OSError, ValueError):
                    message = json.loads(self.rfile.read(int(self.headers["content-length"])))
                    status = hook.status
                    hook.tokens.add(self.headers["authorization"])
                    hook.messages += [message] if status == 200 else []
                    hook.refused += status != 200 and "alert" in message
                    self.send_response(status)
                    self.end_headers()

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.server = _serve(server)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/hook"

    def events(self, kind):
        alerts = [message for message in self.messages if "alert" in message]
        return [message["event"] for message in alerts if message["alert"]["kind"] == kind]

    def close(self):
        self.server.shutdown()
        self.server.server_close()


class Postgres:
    """A real server, reached through a socket in a folder of its own."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="rimm-pg-"))
        self.url = f"postgres://rimm@localhost/postgres?host={self.folder}"
        if os.getuid() == 0:
            os.chown(self.folder, NOBODY, NOBODY)
        self._run("initdb", "-U", "rimm", "-A", "trust", "--no-sync")
        self.start()

    def _run(self, program, *arguments, check=True):
        debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
        user = {"user": NOBODY, "group": NOBODY} if os.getuid() == 0 else {}
        command = [debian[-1] if debian else program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, check=check, stdout=subprocess.DEVNULL, **user)

    def start(self):
        self._run("pg_ctl", "-l", "log", "-o", f"-k {self.folder} -c listen_addresses=''", "start")

    def crash(self):
        self._run("pg_ctl", "-m", "immediate", "stop", check=False)

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)

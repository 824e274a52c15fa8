"""What stands around a daemon under test: nodes, its outputs' receivers and a PostgreSQL server."""

import json
import math
import os
import secrets
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from hosted_process import Hosted
from rimm_cli.runtime import root_public_key
from rimm_firmware import build_hosted

NOBODY = 65534


@cache
def hosted_program():
    return build_hosted()


@cache
def _root_key():
    key = load_pem_public_key(root_public_key().read_bytes())
    return key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint).hex()


def serve(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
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
    `callers` lists the process behind each run of SMIs. A connection is closed after `cut_after`
    SMIs, and `around_smi` gives the context in which each is raised.
    """

    def __init__(self, folder, snapshot):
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
    """Keeps what it is sent while `status` is 200. `tries` has the time of every request."""

    def __init__(self, tls=None):
        self.status, self.messages, self.tokens, self.refused = 200, [], set(), 0
        self.headers, self.tries, self.spurned = {}, [], lambda _message: False
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(OSError, ValueError):
                    message = json.loads(self.rfile.read(int(self.headers["content-length"])))
                    status, headers = 400 if hook.spurned(message) else hook.status, hook.headers
                    hook.tries.append(time.monotonic())
                    hook.tokens.add(self.headers["authorization"])
                    hook.messages += [message] if status == 200 else []
                    hook.refused += status != 200 and "alert" in message
                    self.send_response(status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.server = serve(server)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/hook"

    def events(self, kind):
        alerts = [message for message in self.messages if "alert" in message]
        return [message["event"] for message in alerts if message["alert"]["kind"] == kind]

    def close(self):
        self.server.shutdown()
        self.server.server_close()


class Syslog:
    """A socket like /dev/log, in `folder`."""

    def __init__(self, folder):
        self.path, self.lines = folder / "log.sock", []
        syslog = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                syslog.lines.append(self.request[0].decode())

        self.server = serve(socketserver.UnixDatagramServer(str(self.path), Handler))

    @property
    def messages(self):
        """Each with its `priority`."""
        parts = (line.partition(": ") for line in self.lines.copy())
        return [
            json.loads(body) | {"priority": int(head[1:].partition(">")[0])}
            for head, _, body in parts
        ]

    @contextmanager
    def away(self):
        moved = self.path.rename(self.path.with_suffix(".away"))
        try:
            yield
        finally:
            moved.rename(self.path)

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
        options = f"-k {self.folder} -c listen_addresses='' -c max_connections=300 -c fsync=off"
        self._run("pg_ctl", "-l", "log", "-o", options, "start")

    def create(self, name):
        subprocess.run(["createdb", "-h", self.folder, "-U", "rimm", name], check=True)

    def crash(self):
        self._run("pg_ctl", "-m", "immediate", "stop", check=False)

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)

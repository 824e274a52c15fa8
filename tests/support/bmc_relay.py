"""A running `rimm-hcm`, and what stands in for the board and the Redfish service around it."""

import base64
import json
import mmap
import os
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from background_server import serve
from daemon_process import toml
from harness import RIMM, rimm, rimmd
from mock_node import OperatorsInspector
from rimm_firmware.wire import CONSTANTS, ENUMS
from waiting import PATIENCE_S, until

RIMM_HCM = RIMM.with_name("rimm-hcm")
KEY_SIZE, HEADER_SIZE = 65, 24
# These are the places in a mailbox of the full size.
SIZE, PIN, REQUEST, RESPONSE = 0x40000, 0x100, 0x1000, 0x11000


def identity(state, key, size):
    """What an Inspector leaves at the start of its mailbox."""
    version, state = CONSTANTS["version"], ENUMS["state"][state]
    words = version.to_bytes(2, "little") + state.to_bytes(2, "little")
    return b"RIMI" + words + key + bytes(3) + size.to_bytes(4, "little")


def configure(folder, **settings):
    """Writes a relay's config and credentials in `folder`, and gives the config."""
    flags = "--host", "127.0.0.1", "--credentials", folder / "operator"
    rimmd("hcm", "certify", folder / "tls", *flags)
    usual = {"format": 1, "listen": "127.0.0.1:0", "credentials": "tls", "settle_s": 0}
    lines = (f"{key} = {toml(value)}\n" for key, value in (usual | settings).items())
    (config := folder / "rimm-hcm.toml").write_text("".join(lines))
    return config


class Relay:
    """Use it in a `with`. `command` is the program, with the emulator that it needs."""

    def __init__(self, config, command=(RIMM_HCM,)):
        self.operator = config.with_name("operator")
        self.process = subprocess.Popen(
            [*command, "run", config], stdout=subprocess.PIPE, text=True
        )
        line = self.process.stdout.readline()
        assert line, f"rimm-hcm exited {self.process.wait()}"
        self.address = line.split()[-1].removesuffix(".")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.terminate()

    @contextmanager
    def owned(self):
        """A function that sends one request as the node's owner, and gives the whole answer."""
        context = ssl.create_default_context(cafile=self.operator / "ca.pem")
        context.load_cert_chain(self.operator / "client.pem", self.operator / "client.key")
        host, port = self.address.split(":")
        with (
            socket.create_connection((host, int(port)), PATIENCE_S) as plain,
            context.wrap_socket(plain, server_hostname=host) as secure,
            secure.makefile("rw") as stream,
        ):

            def ask(op, **members):
                print(json.dumps({"op": op, **members}), file=stream, flush=True)
                return json.loads(stream.readline())

            stream.readline()
            assert ask("claim", wait_ms=1000 * PATIENCE_S) == {"ok": {}}
            yield ask

    def ask(self, op, **members):
        with self.owned() as ask:
            return ask(op, **members)

    def state(self):
        return self.ask("status")["ok"]["state"]

    def settled(self):
        """The state in which the boot ends."""
        return until(lambda: (state := self.state())["kind"] != "booting" and state)

    def failures(self, *flags):
        """The rules of `rimm hcm conform` that it breaks."""
        place = self.address, "--credentials", self.operator
        rules = rimm("hcm", "conform", *place, *flags, "--json", status=None).json["rules"]
        assert len(rules) >= 7 + len(flags)
        return [rule for rule in rules if rule["failure"]]


class Board(ExitStack):
    """The hosted Inspector behind a mailbox file and a socket of lines. It starts switched off.

    The mailbox lies inside a larger file, at an offset that is not a page's.
    """

    OFFSET = 0x1100

    def __init__(self, folder, snapshot):
        super().__init__()
        self.snapshot, self.inspector, self.senses = snapshot, None, 0
        self.levels = {"resets": 0, "in_reset": True, "post_complete": False}
        self.device = folder / "device"
        self.device.write_bytes(b"\xa5" * (SIZE + 2 * self.OFFSET))
        with self.device.open("r+b") as file:
            self.memory = self.enter_context(mmap.mmap(file.fileno(), 0))
        board = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                with suppress(OSError):
                    self.wfile.write(b'{"rimm_hcm": 1}\n')
                    for request in map(json.loads, self.rfile):
                        answer = {"id": request["id"], "ok": getattr(board, request["op"])()}
                        self.wfile.write(json.dumps(answer).encode() + b"\n")

        # A socket's path is short, and the folder's may be long.
        short = os.open(folder, os.O_RDONLY)
        self.callback(os.close, short)
        path = f"/proc/{os.getpid()}/fd/{short}/lines.sock"
        server = self.enter_context(serve(socketserver.ThreadingUnixStreamServer(path, Handler)))
        self.callback(server.shutdown)
        self.callback(lambda: self.inspector and self.inspector.close())
        mailbox = {"device": "device", "offset": self.OFFSET, "size": SIZE}
        self.settings = {"lines_socket": path, "mailbox": mailbox, "emulated": True}

    def read(self, offset, length):
        return self.memory[self.OFFSET + offset :][:length]

    def post(self, offset, message):
        """The magic is written last."""
        start = self.OFFSET + offset
        self.memory[start + 4 : start + len(message)] = message[4:]
        self.memory[start : start + 4] = message[:4]

    def sense(self):
        levels = self.levels
        self.senses += 1
        return levels

    def signal(self, **changes):
        """Changes the lines, and returns when the relay has acted on that."""
        self.levels = self.levels | changes
        goal = self.senses + 4
        until(lambda: self.senses >= goal)

    def raise_smi(self):
        def serve_smi():
            length = int.from_bytes(self.read(REQUEST + 8, 4), "little")
            self.post(RESPONSE, self.inspector.smi(self.read(REQUEST, HEADER_SIZE + length)))

        threading.Thread(target=serve_smi).start()
        return {}

    def press_reset(self):
        threading.Thread(target=self.boot).start()
        return {}

    def reset(self):
        """A pulse that is over before the relay looks."""
        self.signal(resets=self.levels["resets"] + 1, in_reset=False, post_complete=False)

    def publish(self, state, key):
        self.post(0, identity(state, key, SIZE))

    def boot(self):
        self.reset()
        if self.inspector:
            self.inspector.close()
        self.inspector = OperatorsInspector(self.snapshot, ())
        self.publish("waiting", key := self.inspector.identity)
        until(lambda: self.read(PIN, KEY_SIZE) == key)
        self.publish("pinned", key)
        self.levels = self.levels | {"post_complete": True}


class Redfish(ExitStack):
    """A Redfish service with one system. It keeps each request for a reset, and calls `reset`."""

    SYSTEM = "/redfish/v1/Systems/1"
    TARGET = f"{SYSTEM}/Actions/Oem/Restart"

    def __init__(self, folder, reset):
        super().__init__()
        self.resets, self.refusal, self.password = [], None, "open sesame"
        types = ["On", "ForceRestart"]
        self.action = {"target": self.TARGET, "ResetType@Redfish.AllowableValues": types}
        self.system = {"PowerState": "On", "Actions": {"#ComputerSystem.Reset": self.action}}
        service = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self, status, document=None):
                body = json.dumps(document).encode() if document else b""
                self.send_response(status)
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def is_refused(self, path):
                pair = base64.b64encode(f"rimm:{service.password}".encode()).decode()
                is_known = self.headers["authorization"] == f"Basic {pair}"
                if status := (401 if not is_known else 404 if self.path != path else 0):
                    self.answer(status)
                return status

            def do_GET(self):
                if not self.is_refused(service.SYSTEM):
                    self.answer(200, service.system)

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                if self.is_refused(service.TARGET):
                    return
                if service.refusal:
                    said = {"@Message.ExtendedInfo": [{"Message": service.refusal}]}
                    self.answer(503, {"error": said})
                else:
                    service.resets.append(body["ResetType"])
                    reset()
                    self.answer(204)

            def log_message(self, *_):
                pass

        flags = "--host", "127.0.0.1", "--credentials", folder / "redfish-authority"
        rimmd("hcm", "certify", own := folder / "redfish", *flags)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(own / "server.pem", own / "server.key")
        server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.callback(serve(server).shutdown)
        (folder / "password").touch(0o600)
        (folder / "password").write_text(f"\ufeff{self.password}\r\n")
        self.settings = {
            "system": f"https://127.0.0.1:{server.server_port}{self.SYSTEM}",
            "user": "rimm",
            "password_file": "password",
            "ca": "redfish/ca.pem",
        }

"""Talks to a lab node's Inspector through its HCM's socket, with the reference client."""

import json
import socket
from contextlib import contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key

from rimm_lab.rimmd import root_public_key
from wire_client import Channel, Credentials


class LiveInspector:
    """The same `smi`, `identity`, `root` and `connect` as a hosted Inspector has."""

    def __init__(self, stream):
        self._stream = stream
        stream.readline()
        self._ask(op="claim", wait_ms=120_000)
        self.identity = bytes.fromhex(self._ask(op="status")["state"]["key"])
        root = Path(root_public_key()).with_name("root.key")
        self.root = load_pem_private_key(root.read_bytes(), None)

    def _ask(self, **request):
        self._stream.write(json.dumps(request).encode() + b"\n")
        self._stream.flush()
        answer = json.loads(self._stream.readline())
        assert "error" not in answer, answer
        return answer.get("ok")

    def smi(self, frame):
        return bytes.fromhex(self._ask(op="exchange", frame=frame.hex())["frame"])

    def connect(self):
        return Channel(self.smi, self.identity, Credentials.issue(self.root))


@contextmanager
def live_inspector(folder):
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(180)
        link.connect(str(folder / "hcm.sock"))
        with link.makefile("rwb") as stream:
            yield LiveInspector(stream)

"""A running hosted Inspector, under a root key that is made for it."""

import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

from rimm_dsl.errors import RimmError
from rimm_firmware import build_hosted
from rimm_firmware.wire import ENUMS, LAYOUTS
from wire_client import Channel, Credentials, new_key, point

_ENVELOPE = LAYOUTS["envelope"]


class Hosted:
    """Use it in a `with`. `options` are those of `rimm-hosted`, such as `--workers`, `2`."""

    def __init__(self, program: Path, snapshot: Path, *options: str) -> None:
        self.root = new_key()
        command = [program, "--snapshot", snapshot, "--root-key", point(self.root).hex(), *options]
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        try:
            self.identity = self._reply()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets it end by itself if it will, as a coverage build writes its counts then."""
        if self.process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                self.process.communicate(timeout=2)
            self.process.kill()
            self.process.wait()

    def _receive(self, length: int) -> bytes:
        assert self.process.stdout
        content: bytes = self.process.stdout.read(length)
        if len(content) < length:
            report = self.process.communicate()[1].decode(errors="replace")
            raise RimmError(f"the hosted Inspector stopped ({self.process.returncode})\n{report}")
        return content

    def _reply(self) -> bytes:
        envelope = _ENVELOPE.unpack(self._receive(_ENVELOPE.size))
        body = self._receive(envelope["length"])
        if envelope["operation"] == ENUMS["operation"]["error"]:
            raise RimmError(f"the hosted Inspector says: {body.decode(errors='replace')}")
        return body

    def ask(self, operation: str, body: bytes = b"") -> bytes:
        assert self.process.stdin
        code = ENUMS["operation"][operation]
        self.process.stdin.write(_ENVELOPE.pack(length=len(body), operation=code) + body)
        self.process.stdin.flush()
        return self._reply()

    def smi(self, frame: bytes) -> bytes:
        return self.ask("smi", frame)

    def read(self, physical: int, length: int) -> bytes:
        return self.ask("read", physical.to_bytes(8, "little") + length.to_bytes(4, "little"))

    def write(self, physical: int, content: bytes) -> None:
        self.ask("write", physical.to_bytes(8, "little") + content)

    def connect(self) -> Channel:
        return Channel(self.smi, self.identity, Credentials.issue(self.root))


@cache
def hosted_program():
    return build_hosted()

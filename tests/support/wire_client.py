"""A reference client: the BEM's side of the handshake and the seal, and nothing more.

It is for tests and tools that run Tasks by hand. Scans use the runtime, which also judges.
"""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from rimm_dsl.errors import RimmError
from rimm_firmware.wire import CONSTANTS, ENUMS, LABELS, LAYOUTS, name_of
from rimm_firmware.wire.messages import Result, Task, decode_result, encode_bin

Exchange = Callable[[bytes], bytes]
"""Raises an SMI for a request frame, and gives the response frame."""

PrivateKey = ec.EllipticCurvePrivateKey

_HEADER = LAYOUTS["header"]
_KEY, _SIGNATURE = CONSTANTS["key_size"], CONSTANTS["signature_size"]
_ECDSA = ec.ECDSA(hashes.SHA256())


class RefusedError(RimmError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"the Inspector refused a message: {reason}")
        self.reason = reason


def new_key() -> PrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def point(key: PrivateKey) -> bytes:
    form = serialization.PublicFormat.UncompressedPoint
    return key.public_key().public_bytes(serialization.Encoding.X962, form)


def _public(encoded: bytes) -> ec.EllipticCurvePublicKey:
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), encoded)


def sign(key: PrivateKey, text: bytes) -> bytes:
    r, s = utils.decode_dss_signature(key.sign(text, _ECDSA))
    return r.to_bytes(32) + s.to_bytes(32)


def verified(key: bytes, prefix: bytes, signed: bytes) -> bytes:
    """The text of `signed`, which ends in a signature over `prefix` and that text."""
    text, r, s = signed[:-_SIGNATURE], signed[-_SIGNATURE:-32], signed[-32:]
    signature = utils.encode_dss_signature(int.from_bytes(r), int.from_bytes(s))
    _public(key).verify(signature, prefix + text, _ECDSA)
    return text


@dataclass(frozen=True)
class Credentials:
    """A BEM's key, and the root's certificate for it."""

    key: PrivateKey
    serial: int
    certificate: bytes

    @classmethod
    def issue(cls, root: PrivateKey, serial: int = 1) -> "Credentials":
        key = new_key()
        text = LABELS["certificate"] + point(key) + serial.to_bytes(8, "little")
        return cls(key, serial, sign(root, text))


def header(kind: str, length: int, **fields: int) -> bytes:
    magic, version = CONSTANTS["frame_magic"], CONSTANTS["version"]
    code = ENUMS["kind"][kind]
    return _HEADER.pack(magic=magic, version=version, kind=code, length=length, **fields)


def body_of(frame: bytes, kind: str) -> bytes:
    """The body of a response of that kind. A refusal raises `RefusedError`."""
    found, body = name_of("kind", _HEADER.unpack(frame)["kind"]), frame[_HEADER.size :]
    if found == "refused":
        raise RefusedError(name_of("refusal", int.from_bytes(body, "little")))
    if found != kind:
        raise RimmError(f"the Inspector answered with {found}, not {kind}")
    return body


def hello(exchange: Exchange, identity: bytes, bem: Credentials, ephemeral: bytes) -> bytes:
    """Knocks, and makes the Hello frame that answers the challenge."""
    text = LAYOUTS["hello"].pack(
        challenge=body_of(exchange(header("knock", 0)), "challenge"),
        nonce=os.urandom(32),
        ephemeral=ephemeral,
        bem_key=point(bem.key),
        serial=bem.serial,
        certificate=bem.certificate,
    )[:-_SIGNATURE]
    body = text + sign(bem.key, LABELS["hello"] + identity + text)
    return header("hello", len(body)) + body


def _nonce(counter: int) -> bytes:
    return bytes(4) + counter.to_bytes(8, "little")


class Channel:
    """A channel to the Inspector whose public key is `identity`."""

    def __init__(self, exchange: Exchange, identity: bytes, bem: Credentials) -> None:
        self.exchange, self._identity, self._bem = exchange, identity, bem
        self.counter = 0
        ephemeral = new_key()
        self.hello = hello(exchange, identity, bem, point(ephemeral))
        said, welcome = self.hello[_HEADER.size :], body_of(exchange(self.hello), "welcome")
        text = verified(identity, LABELS["welcome"] + hashlib.sha256(said).digest(), welcome)

        self.info = LAYOUTS["info"].unpack(text, _KEY)
        board = len(text) - self.info["board_length"]
        self.board = LAYOUTS["board"].unpack(text, board)
        starts = range(_KEY + LAYOUTS["info"].size, board, LAYOUTS["primitive"].size)
        names = (LAYOUTS["primitive"].unpack(text, at)["name"].rstrip(b"\0") for at in starts)
        self.primitives = {name.decode(): index for index, name in enumerate(names)}

        self._transcript = hashlib.sha256(said + welcome).digest()
        secret = ephemeral.exchange(ec.ECDH(), _public(text[:_KEY]))
        keys = HKDF(hashes.SHA256(), 96, self._transcript, LABELS["channel"]).derive(secret)
        self._bins, self._results = AESGCM(keys[:32]), AESGCM(keys[32:64])
        self._tags = AESGCM(keys[64:])

    def tag(self, address: int, content: bytes) -> bytes:
        """The keyed tag of a run that starts at `address`."""
        return self._tags.encrypt(_nonce(address), b"", content)

    def signed_prefix(self, label: str, counter: int) -> bytes:
        return LABELS[label] + self._transcript + counter.to_bytes(8, "little")

    def seal(self, plaintext: bytes, signer: PrivateKey | None = None) -> bytes:
        """The frame of the next Bin."""
        self.counter += 1
        if signer:
            plaintext += sign(signer, self.signed_prefix("bin", self.counter) + plaintext)
        head = header(
            "bin",
            len(plaintext) + CONSTANTS["tag_size"],
            flags=ENUMS["flag"]["signed"] if signer else 0,
            channel=int.from_bytes(self._transcript[:4], "little"),
            counter=self.counter,
        )
        return head + self._bins.encrypt(_nonce(self.counter), plaintext, head)

    def open(self, frame: bytes) -> Result:
        """The Result in `frame`. An authentic Throttled raises `RefusedError`."""
        head = _HEADER.unpack(frame)
        throttled = head["kind"] == ENUMS["kind"]["throttled"]
        body = body_of(frame, "throttled" if throttled else "result")
        text = self._results.decrypt(_nonce(head["counter"]), body, frame[: _HEADER.size])
        if throttled:
            raise RefusedError("throttled")
        if head["flags"]:
            text = verified(self._identity, self.signed_prefix("result", head["counter"]), text)
        return decode_result(text)

    def run(
        self, tasks: list[Task], budget_us: int = 250_000, options: int = 0, signed: bool = False
    ) -> Result:
        frame = self.seal(encode_bin(tasks, budget_us, options), self._bem.key if signed else None)
        return self.open(self.exchange(frame))

"""The allow-list file: a line naming the format, a line of JSON for each file, and a signature."""

import json
from collections.abc import Iterable
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from rimm_compiler import inputs
from rimm_compiler.allowlist.model import Entry
from rimm_compiler.paths import keys_dir, require_replaceable, write_atomically
from rimm_compiler.public_keys import read_public
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.text import bytes_without_mark

MAX_BYTES = 512 << 20
_MAGIC = b"rimm-allowlist "
_HEADER = _MAGIC + b"1"
_SIGNATURE = b"signature "
_ECDSA = ec.ECDSA(hashes.SHA256())
_REBUILD = "Make it with `rimm allowlist build`."
KEY_KIND = "Allow-lists are signed with ECDSA. `rimm registry keygen FILE` makes such a key."


def default_public_key() -> Path:
    return keys_dir() / "allowlist.pub"


def _line(entry: Entry) -> bytes:
    pages = {str(number): digest.hex() for number, digest in entry.pages}
    return json.dumps({"path": entry.path, "sha256": entry.sha256.hex(), "pages": pages}).encode()


def write_allowlist(path: Path, entries: Iterable[Entry], key: ec.EllipticCurvePrivateKey) -> None:
    lines = [_line(entry) for entry in sorted(set(entries))]
    if not lines:
        raise RimmError("there is no file to allow", "Name a folder with files, or --sha256sum.")
    body = b"\n".join([_HEADER, *lines])
    content = b"%s\n%s%s\n" % (body, _SIGNATURE, key.sign(body, _ECDSA).hex().encode())
    if len(content) > MAX_BYTES:
        raise RimmError(
            "the allow-list is over the limit of 512 MiB", "List fewer folders.", ErrorKind.LIMIT
        )
    require_replaceable(path, _MAGIC, "an allow-list")
    write_atomically(path, content)


def _verify(path: Path, lines: list[bytes], key_path: Path) -> None:
    if not lines or not lines[0].startswith(_MAGIC):
        raise RimmError(f"{path} is not an allow-list", _REBUILD)
    if lines[0] != _HEADER:
        raise RimmError(
            f"{path} has a format that this rimm does not know",
            "Upgrade rimmkit.",
            ErrorKind.UNSUPPORTED,
        )
    if not lines[-1].startswith(_SIGNATURE):
        raise RimmError(f"{path} does not end in a signature", _REBUILD, ErrorKind.UNTRUSTED)
    inputs.note(key_path)
    if not key_path.exists():
        raise RimmError(
            f"there is no key at {key_path} to verify {path} with",
            "Copy the signer's public key there.",
            ErrorKind.NOT_FOUND,
        )
    key = read_public(key_path)
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise RimmError(f"{key_path} is the wrong kind of key", KEY_KIND)
    try:
        signature = bytes.fromhex(lines[-1].removeprefix(_SIGNATURE).decode())
        key.verify(signature, b"\n".join(lines[:-1]), _ECDSA)
    except (InvalidSignature, ValueError):
        raise RimmError(
            f"{path} was altered, or was not signed by {key_path}",
            "Use the signer's public key, or build the list again.",
            ErrorKind.UNTRUSTED,
        ) from None


def read_allowlist(path: Path, key_path: Path | None = None) -> list[Entry]:
    """The entries of `path`. Nothing in it is parsed before its signature has been verified."""
    inputs.note(path)
    if not path.is_file():
        raise RimmError(f"there is no allow-list at {path}", _REBUILD, ErrorKind.NOT_FOUND)
    if path.stat().st_size > MAX_BYTES:
        raise RimmError(
            f"{path} is over the limit of 512 MiB", "List fewer folders.", ErrorKind.LIMIT
        )
    content = bytes_without_mark(path.read_bytes())
    lines = [line for line in map(bytes.strip, content.splitlines()) if line]
    _verify(path, lines, key_path or default_public_key())
    try:
        return [
            Entry(
                item["path"],
                bytes.fromhex(item["sha256"]),
                tuple((int(number), bytes.fromhex(text)) for number, text in item["pages"].items()),
            )
            for item in map(json.loads, lines[1:-1])
        ]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise RimmError(
            f"{path} is signed, but its entries are not valid", _REBUILD, ErrorKind.DAMAGED
        ) from None

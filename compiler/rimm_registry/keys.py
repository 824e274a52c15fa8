"""The private keys that sign packs, Bundles and allow-lists.

They share a folder with the runtime's root key and BEM key, and are kept by the same rules: a key
is a PEM file that only its owner can use, and a key that exists is never replaced.
"""

import os
import shlex
import stat
from collections.abc import Callable
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from rimm_compiler.paths import keys_dir, locked_folder, write_atomically
from rimm_compiler.public_keys import MAKE_ONE
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.text import bytes_without_mark

_PEM = serialization.Encoding.PEM


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def save_key(path: Path, key: PrivateKeyTypes) -> None:
    """Write `path`, for its owner only, and the public half beside it as `.pub`."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    private = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_atomically(path, private, 0o600)
    _save_public(path, key)


def _save_public(path: Path, key: PrivateKeyTypes) -> None:
    public = key.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    write_atomically(path.with_suffix(".pub"), public)


def ensure_key(path: Path, make: Callable[[], PrivateKeyTypes] = new_key) -> bool:
    """Make the key `path` unless it exists, and say whether it is new.

    A public half that is here alone is one that others trust, and is never replaced.
    """
    if path.suffix == ".pub":
        raise RimmError(f"{path} would be a private key", "End its name with .key instead.")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    public = path.with_suffix(".pub")
    with locked_folder(path.parent):
        if os.path.lexists(path):
            if not os.path.lexists(public):
                _save_public(path, read_private(path))
            return False
        if os.path.lexists(public):
            raise RimmError(
                f"{public} is here without its private key, {path.name}",
                "Bring that key back, or name it with --key. To start afresh, which those who "
                f"trust the old key must follow, first move {public.name} away.",
                ErrorKind.NOT_FOUND,
            )
        save_key(path, make())
        return True


def own_key(name: str, make: Callable[[], PrivateKeyTypes] = new_key) -> Path:
    """The user's key `NAME.key`, made on first use."""
    path = keys_dir() / f"{name}.key"
    ensure_key(path, make)
    return path


def read_private(path: Path) -> PrivateKeyTypes:
    """A PEM private key. An encrypted one opens with `RIMM_KEY_PASSPHRASE`."""
    data = bytes_without_mark(path.read_bytes())
    if b"PRIVATE KEY" in data and path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise RimmError(
            f"other users can read the private key {path}",
            f"Run: chmod 600 {shlex.quote(str(path))}",
            ErrorKind.DENIED,
        )
    encrypted = b"ENCRYPTED" in data
    passphrase = os.environb.get(b"RIMM_KEY_PASSPHRASE") if encrypted else None
    try:
        return serialization.load_pem_private_key(data, passphrase)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        if encrypted:
            cure = "Set RIMM_KEY_PASSPHRASE to open it."
            raise RimmError(f"{path} is encrypted", cure, ErrorKind.DENIED) from None
        raise RimmError(f"{path} is not a private key in PEM form", MAKE_ONE) from None

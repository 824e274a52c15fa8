"""The user's signing keys, as PEM files."""

import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes, PublicKeyTypes

from rimm_compiler.folders import locked_folder
from rimm_compiler.paths import write_atomically
from rimm_dsl.errors import RimmError

MAKE_ONE = "`rimm registry keygen FILE` makes a key, and its public half beside it."
_PEM = serialization.Encoding.PEM


def keys_dir() -> Path:
    """The user's key folder, which `rimmd keys` shares. `RIMM_KEYS` overrides the place."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("RIMM_KEYS") or config / "rimmkit" / "keys").absolute()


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


def ensure_key(path: Path) -> bool:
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
            )
        save_key(path, new_key())
        return True


def read_private(path: Path) -> PrivateKeyTypes:
    """A PEM private key. An encrypted one opens with `RIMM_KEY_PASSPHRASE`."""
    data = path.read_bytes()
    passphrase = os.environb.get(b"RIMM_KEY_PASSPHRASE") if b"ENCRYPTED" in data else None
    try:
        return serialization.load_pem_private_key(data, passphrase)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        if b"ENCRYPTED" in data:
            raise RimmError(f"{path} is encrypted", "Set RIMM_KEY_PASSPHRASE to open it.") from None
        raise RimmError(f"{path} is not a private key in PEM form", MAKE_ONE) from None


def read_public(path: Path) -> PublicKeyTypes:
    try:
        return serialization.load_pem_public_key(path.read_bytes())
    except (ValueError, UnsupportedAlgorithm):
        raise RimmError(f"{path} is not a public key in PEM form", MAKE_ONE) from None

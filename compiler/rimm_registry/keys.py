"""Signing keys as PEM files, kept outside every served folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes, PublicKeyTypes
from securesystemslib.signer import CryptoSigner, Key, Signer, SSlibKey

from rimm_compiler.paths import write_atomically
from rimm_dsl.errors import RimmError
from rimm_registry.folders import exclusive

_MAKE_ONE = "`rimm registry keygen FILE` makes a key, and its public half beside it."


def keys_dir() -> Path:
    """The user's key folder, which `rimmd keys` shares. `RIMM_KEYS` overrides the place."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("RIMM_KEYS") or config / "rimmkit" / "keys").absolute()


def publisher_key_path() -> Path:
    return keys_dir() / "publisher.key"


def refuse_inside(registry: Path, path: Path) -> None:
    if path.resolve().is_relative_to(registry.resolve()):
        raise RimmError(
            f"{path} is inside the registry, where private keys would be served",
            "Keep keys in another folder: see --keys and RIMM_KEYS.",
        )


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def save_key(path: Path, key: PrivateKeyTypes) -> None:
    """Write `path`, for its owner only, and the public half beside it as `.pub`."""
    pem = serialization.Encoding.PEM
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    write_atomically(path.with_suffix(".pub"), public)
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_atomically(path, private, 0o600)


def ensure_key(path: Path) -> bool:
    """Make the key `path` unless it exists, and say whether it is new."""
    if path.suffix == ".pub":
        raise RimmError(f"{path} would be a private key", "End its name with .key instead.")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with exclusive(path.parent):
        if path.exists():
            return False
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
        raise RimmError(f"{path} is not a private key in PEM form", _MAKE_ONE) from None


def read_public(path: Path) -> PublicKeyTypes:
    try:
        return serialization.load_pem_public_key(path.read_bytes())
    except (ValueError, UnsupportedAlgorithm):
        raise RimmError(f"{path} is not a public key in PEM form", _MAKE_ONE) from None


def _tuf_key(key: PublicKeyTypes, path: Path) -> SSlibKey:
    try:
        return SSlibKey.from_crypto(key)
    except ValueError:
        raise RimmError(f"{path} is not an ECDSA, Ed25519 or RSA key", _MAKE_ONE) from None


def public_key(path: Path) -> Key:
    return _tuf_key(read_public(path), path)


class Keyring:
    """The private keys at hand, by their TUF key id."""

    def __init__(self, registry: Path, folder: Path, extra: Iterable[Path] = ()) -> None:
        """Keys under `folder`, the user's publisher key, and the files or folders in `extra`."""
        self._registry = registry
        self.folder = folder
        self._signers: dict[str, Signer] = {}
        self.named: set[str] = set()
        """The ids of the keys in `extra`."""
        for place in (folder, publisher_key_path()):
            if place.exists():
                self._load(place)
        for place in extra:
            self.named |= self._load(place)

    def _load(self, place: Path) -> set[str]:
        refuse_inside(self._registry, place)
        ids = set()
        for path in sorted(place.rglob("*.key")) if place.is_dir() else [place]:
            key = read_private(path)
            public = _tuf_key(key.public_key(), path)
            self._signers[public.keyid] = CryptoSigner(key, public)
            ids.add(public.keyid)
        return ids

    def generate(self, role: str) -> Key:
        """A new key for `role`, saved under `offline/` or `online/`."""
        refuse_inside(self._registry, self.folder)
        key = new_key()
        signer = CryptoSigner(key)
        group = "offline" if role in ("root", "targets") else "online"
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        save_key(self.folder / group / f"{role}-{signer.public_key.keyid[:8]}.key", key)
        self._signers[signer.public_key.keyid] = signer
        return signer.public_key

    def signers(self, keyids: Iterable[str]) -> list[Signer]:
        return [self._signers[keyid] for keyid in sorted(set(keyids)) if keyid in self._signers]

"""The TUF keys at hand. They are PEM files, kept outside every served folder."""

from collections.abc import Iterable
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from securesystemslib.signer import CryptoSigner, Key, Signer, SSlibKey

from rimm_compiler.paths import keys_dir
from rimm_compiler.public_keys import MAKE_ONE, read_public
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.keys import new_key, read_private, save_key


def publisher_key_path() -> Path:
    return keys_dir() / "publisher.key"


def refuse_inside(registry: Path, path: Path) -> None:
    if path.resolve().is_relative_to(registry.resolve()):
        raise RimmError(
            f"{path} is inside the registry, where private keys would be served",
            "Keep keys in another folder. RIMM_KEYS says where new ones go.",
        )


def _tuf_key(key: PublicKeyTypes, path: Path) -> SSlibKey:
    try:
        return SSlibKey.from_crypto(key)
    except ValueError:
        raise RimmError(
            f"{path} is not an ECDSA, Ed25519 or RSA key", MAKE_ONE, ErrorKind.UNSUPPORTED
        ) from None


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

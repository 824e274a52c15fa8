"""A registry's folder, as its operator and its contributors read it.

The folder may come from version control, where others can edit it. So nothing in it is believed,
and nothing is signed again, unless it verifies from `root.json` down. Expiry is not checked here:
an expired registry must still be able to renew itself.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tuf.api.exceptions import RepositoryError
from tuf.api.metadata import Metadata, MetaFile, Root, Snapshot, Targets, Timestamp

from rimm_compiler.paths import keys_dir
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.keyring import Keyring
from rimm_registry.models import INDEX_PATH, History, Index, Release, archive_path, history_path
from rimm_registry.roots import (
    INDEX_ROLE,
    Anchor,
    S,
    owner_of,
    parse_metadata,
    publishers_of,
    role_of,
)
from rimm_registry.rulings import Rulings

NEXT_ROOT = "metadata/next.root.json"
_RESTORE = "Restore the registry's files from version control or a backup."


def stored_path(path: str, sha256: str) -> str:
    """Where TUF's consistent snapshots keep a target: its digest leads its file name."""
    folder, _, name = path.rpartition("/")
    return f"{folder}/{sha256}.{name}"


def read_stored(folder: Path, path: str, sha256: str, length: int, cure: str = _RESTORE) -> bytes:
    file = folder / stored_path(path, sha256)
    if not file.is_file():
        raise RimmError(f"{file} is missing", cure, ErrorKind.DAMAGED)
    with file.open("rb") as handle:
        content = handle.read(length + 1)
    if len(content) != length or hashlib.sha256(content).hexdigest() != sha256:
        raise RimmError(
            f"{file} has been altered: it does not match its signed digest",
            cure,
            ErrorKind.UNTRUSTED,
        )
    return content


def is_signed(delegator: Root | Targets, role: str, metadata: Metadata[Any]) -> bool:
    result = delegator.get_verification_result(role, metadata.signed_bytes, metadata.signatures)
    return result.verified


def keys_folder(anchor: Anchor) -> Path:
    return keys_dir() / "registries" / f"{anchor.name}-{anchor.id}"


class Repository:
    """One state of a registry. Open it again to see a later one."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "root.json").is_file():
            raise RimmError(
                f"{folder} is not a registry's folder: it has no root.json",
                "Make one with `rimm registry init DIR`. To publish to a registry on the web, "
                "give a checkout of it and --submit.",
                ErrorKind.NOT_FOUND,
            )
        self.folder = folder
        self.anchor = Anchor.parse((folder / "root.json").read_bytes(), str(folder / "root.json"))
        self.root = self.anchor.metadata
        self._roles: dict[str, Metadata[Targets]] = {}
        while (folder / (path := f"metadata/{self.root.signed.version + 1}.root.json")).exists():
            self.root = self._successor(path)
        self.unfinished_rotation = (folder / NEXT_ROOT).exists() and self._try_next_root()
        if not self.unfinished_rotation:
            self._load_under(self.root.signed)

    def _try_next_root(self) -> bool:
        """Whether a rotation stopped after all but its last step, which publishes the root."""
        try:
            root = self._successor(NEXT_ROOT)
            self._load_under(root.signed)
        except RimmError:
            return False
        self.root = root
        return True

    def _successor(self, path: str) -> Metadata[Root]:
        root = self._read(Root, path, MetaFile(self.root.signed.version + 1))
        self._require(self.root.signed, "root", root)
        self._require(root.signed, "root", root)
        return root

    def _load_under(self, root: Root) -> None:
        self.timestamp = self._read(Timestamp, "metadata/timestamp.json", None)
        self._require(root, "timestamp", self.timestamp)
        listed = self.timestamp.signed.snapshot_meta
        self.snapshot = self._read(Snapshot, f"metadata/{listed.version}.snapshot.json", listed)
        self._require(root, "snapshot", self.snapshot)
        listed = self.snapshot.signed.meta["targets.json"]
        self.targets = self._read(Targets, f"metadata/{listed.version}.targets.json", listed)
        self._require(root, "targets", self.targets)
        self.rulings = Rulings.of(self.targets.signed)

    def _read(self, kind: type[S], path: str, listed: MetaFile | None) -> Metadata[S]:
        try:
            data = (self.folder / path).read_bytes()
            if listed:
                listed.verify_length_and_hashes(data)
            metadata = parse_metadata(kind, data)
            if listed and metadata.signed.version != listed.version:
                raise RepositoryError("it is another version than its name says")
        except (RepositoryError, FileNotFoundError) as error:
            raise RimmError(
                f"{self.folder / path} is damaged: {error}", _RESTORE, ErrorKind.DAMAGED
            ) from None
        return metadata

    def _require(self, delegator: Root | Targets, role: str, metadata: Metadata[Any]) -> None:
        if not is_signed(delegator, role, metadata):
            raise RimmError(
                f"the {role} metadata in {self.folder} is not duly signed",
                _RESTORE,
                ErrorKind.UNTRUSTED,
            )

    def keyring(self, extra: Iterable[Path] = ()) -> Keyring:
        return Keyring(self.folder, keys_folder(self.anchor), extra)

    def publishers(self) -> dict[str, list[str]]:
        return publishers_of(self.targets.signed)

    def owner(self, name: str) -> str | None:
        return owner_of(self.targets.signed, name)

    def role(self, role: str) -> Metadata[Targets] | None:
        """A delegated role's metadata as the snapshot lists it, even if its key was revoked."""
        listed = self.snapshot.signed.meta.get(f"{role}.json")
        if listed and role not in self._roles:
            self._roles[role] = self._read(
                Targets, f"metadata/{listed.version}.{role}.json", listed
            )
        return self._roles.get(role)

    def names(self, publisher: str) -> list[str]:
        metadata = self.role(role_of(publisher))
        listed = {path.split("/")[1] for path in metadata.signed.targets} if metadata else set()
        transfers = self.rulings.transfers
        received = {name for name, to in transfers.items() if to.publisher == publisher}
        return sorted(listed - set(transfers) | received)

    def _target(self, role: str, path: str) -> bytes | None:
        metadata = self.role(role)
        info = metadata.signed.targets.get(path) if metadata else None
        if info is None:
            return None
        return read_stored(self.folder / "targets", path, info.hashes["sha256"], info.length)

    def history(self, name: str) -> History | None:
        owner = self.owner(name)
        data = self._target(role_of(owner), history_path(name)) if owner else None
        what, transfer = f"the list of releases of {name}", self.rulings.transfers.get(name)
        history = None if data is None else History.parse(data, what)
        if transfer and transfer.supersedes(history):
            place = (history_path(name), transfer.sha256, transfer.length)
            history = History.parse(read_stored(self.folder / "targets", *place), what)
        return history and history.marked(self.rulings.withdrawn)

    def archive(self, name: str, release: Release) -> bytes:
        path = archive_path(name, release.version)
        return read_stored(self.folder / "targets", path, release.sha256, release.length)

    def index(self) -> Index:
        data = self._target(INDEX_ROLE, INDEX_PATH)
        return Index() if data is None else Index.parse(data, "the search index")

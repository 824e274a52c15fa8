"""One change to a registry, which happens whole or not at all.

Everything is signed in memory first. Then files with new names are written, which no client looks
at yet, and last `timestamp.json` is replaced, which points clients at them.
"""

import copy
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from tuf.api.metadata import Metadata, MetaFile, Root, Snapshot, TargetFile, Targets, Timestamp

from rimm_compiler.paths import locked_folder, put
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.keyring import Keyring
from rimm_registry.models import INDEX_PATH, Index
from rimm_registry.repository import NEXT_ROOT, Repository, is_signed, stored_path
from rimm_registry.roots import INDEX_ROLE, S, settings_of

_LIFETIME_DAYS = {"root": 730, "targets": 730, "snapshot": 730, INDEX_ROLE: 730}
ONLINE_ROLES = ("snapshot", "timestamp", INDEX_ROLE)
_PUBLISHER_DAYS = 1825
# Superseded metadata stays this long, for a client that is in the middle of an update.
_KEPT_VERSIONS = 8


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def successor(signed: S, role: str, days: int = 0) -> Metadata[S]:
    """`signed` as its next version, with a fresh expiry and no signature yet."""
    following = copy.copy(signed)
    following.version += 1
    following.expires = now() + timedelta(days or _LIFETIME_DAYS.get(role, _PUBLISHER_DAYS))
    return Metadata(following)


def add_signatures(
    metadata: Metadata[Any], role: str, keyring: Keyring, *delegators: Root | Targets
) -> None:
    for signer in keyring.signers(k for d in delegators for k in d.get_delegated_role(role).keyids):
        metadata.sign(signer, append=True)


def require_signatures(
    metadata: Metadata[Any], role: str, keyring: Keyring, delegator: Root | Targets
) -> None:
    result = delegator.get_verification_result(role, metadata.signed_bytes, metadata.signatures)
    if not result.verified:
        hint = " If others hold them, add --stage." if role == "root" else ""
        if role in ONLINE_ROLES:
            hint = " If they are lost, replace them with `rimm registry rotate DIR online`."
        raise RimmError(
            f"this needs {result.threshold} of the {role} keys; {len(result.signed)} signed",
            f"Give each key file or folder with --key. Looked in {keyring.folder}.{hint}",
            ErrorKind.DENIED,
        )


def first_metadata(root: Root, targets: Targets, keyring: Keyring) -> dict[str, bytes]:
    """The files of an empty registry, but for `root.json`."""
    files: dict[str, bytes] = {}

    def sign(signed: S, role: str, days: int = 0) -> MetaFile:
        metadata = successor(signed, role, days)
        metadata.signed.version = 1
        add_signatures(metadata, role, keyring, targets if role == INDEX_ROLE else root)
        return _store(files, role, metadata)

    sign(root, "root")
    meta = {"targets.json": sign(targets, "targets"), "index.json": sign(Targets(), INDEX_ROLE)}
    timestamp = Timestamp(snapshot_meta=sign(Snapshot(meta=meta), "snapshot"))
    sign(timestamp, "timestamp", settings_of(root).timestamp_days)
    return files


def _store(files: dict[str, bytes], role: str, metadata: Metadata[Any]) -> MetaFile:
    data, version = metadata.to_bytes(), metadata.signed.version
    prefix = "" if role == "timestamp" else f"{version}."
    files[f"metadata/{prefix}{role}.json"] = data
    return MetaFile.from_data(version, data, ["sha256"])


@contextmanager
def editing(folder: Path) -> Iterator[Repository]:
    """The registry in `folder`, with other writers kept waiting."""
    if not folder.is_dir():
        Repository(folder)
    with locked_folder(folder):
        repository = Repository(folder)
        if repository.unfinished_rotation:
            published = f"metadata/{repository.root.signed.version}.root.json"
            (folder / NEXT_ROOT).replace(folder / published)
        (folder / NEXT_ROOT).unlink(missing_ok=True)
        yield repository


class Change:
    """Edit the attributes, then `commit`, which signs again what needs it."""

    def __init__(self, repository: Repository, keyring: Keyring) -> None:
        self._old = repository
        self._keyring = keyring
        self._files: dict[str, bytes] = {}
        self.root: Metadata[Root] | None = None
        """The next root, already signed."""
        self.targets = copy.deepcopy(repository.targets.signed)
        self.index: Index | None = None
        self.publishers: dict[str, Metadata[Targets]] = {}
        """Publishers' metadata by role, already signed."""
        self.renew: set[str] = set()

    def add_file(self, path: str, content: bytes) -> TargetFile:
        digest = hashlib.sha256(content).hexdigest()
        self._files[f"targets/{stored_path(path, digest)}"] = content
        return TargetFile(len(content), {"sha256": digest}, path)

    def _sign(self, signed: S, role: str, days: int = 0) -> MetaFile:
        old: Root | Targets = self._old.root.signed
        new: Root | Targets = (self.root or self._old.root).signed
        if role == INDEX_ROLE:
            old = new = self.targets
        metadata = successor(signed, role, days)
        # Signing with the outgoing keys too keeps the registry valid until the new root is out.
        add_signatures(metadata, role, self._keyring, old, new)
        require_signatures(metadata, role, self._keyring, new)
        return _store(self._files, role, metadata)

    def _signed_roles(self, root: Root) -> dict[str, MetaFile]:
        old = self._old
        roles = {role: _store(self._files, role, m) for role, m in self.publishers.items()}
        edited = self.targets.to_dict() != old.targets.signed.to_dict()
        if edited or "targets" in self.renew or not is_signed(root, "targets", old.targets):
            roles["targets"] = self._sign(self.targets, "targets")
        index = old.role(INDEX_ROLE)
        assert index is not None
        if self.index or INDEX_ROLE in self.renew or not is_signed(self.targets, INDEX_ROLE, index):
            signed = copy.copy(index.signed)
            if self.index:
                signed.targets = {INDEX_PATH: self.add_file(INDEX_PATH, self.index.to_bytes())}
            roles[INDEX_ROLE] = self._sign(signed, INDEX_ROLE)
        return roles

    def commit(self) -> None:
        old, folder = self._old, self._old.folder
        root = (self.root or old.root).signed
        if self.root:
            require_signatures(self.root, "root", self._keyring, old.root.signed)
            require_signatures(self.root, "root", self._keyring, root)
            self._files[NEXT_ROOT] = self.root.to_bytes()
        roles = self._signed_roles(root)
        snapshot, timestamp = copy.copy(old.snapshot.signed), copy.copy(old.timestamp.signed)
        snapshot.meta = snapshot.meta | {f"{role}.json": meta for role, meta in roles.items()}
        timestamp.snapshot_meta = roles["snapshot"] = self._sign(snapshot, "snapshot")
        self._sign(timestamp, "timestamp", settings_of(root).timestamp_days)

        for path, content in self._files.items():  # The timestamp was added last.
            put(folder / path, content)
        if self.root:
            (folder / NEXT_ROOT).replace(folder / f"metadata/{root.version}.root.json")
        self._prune(roles)

    def _prune(self, written: dict[str, MetaFile]) -> None:
        folder = self._old.folder
        for role, meta in written.items():
            (folder / f"metadata/{meta.version - _KEPT_VERSIONS}.{role}.json").unlink(True)
        kept = b"".join(path.read_bytes() for path in folder.glob(f"metadata/*.{INDEX_ROLE}.json"))
        for path in folder.glob(f"targets/{stored_path(INDEX_PATH, '*')}"):
            if path.name.partition(".")[0].encode() not in kept:
                path.unlink()

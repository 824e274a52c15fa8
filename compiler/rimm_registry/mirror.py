"""Copies a registry to a folder, for a site that cannot reach it. A mirror needs no key."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from tuf.api.metadata import MetaFile, Root, Snapshot, Targets, Timestamp

from rimm_compiler.paths import locked_folder, put
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.client import Client
from rimm_registry.models import INDEX_PATH, History, archive_path, history_path
from rimm_registry.repository import Repository, stored_path
from rimm_registry.roots import Anchor, parse_metadata
from rimm_registry.rulings import Rulings

_ROLE_FILE = re.compile(r"[a-z0-9-]+\.json")
_TARGET = re.compile(rf"packs/[a-z0-9-]+/releases\.json|{re.escape(INDEX_PATH)}")


def _plain(name: str, pattern: re.Pattern[str]) -> str:
    if not pattern.fullmatch(name):
        cause = f"the registry lists {name[:200]!a}, which is none of a registry's files"
        raise RimmError(cause, "Tell its operator.", ErrorKind.UNTRUSTED)
    return name


class _Copier:
    def __init__(self, client: Client, folder: Path) -> None:
        self._client, self._folder = client, folder

    def _file(self, path: str, sha256: str, length: int) -> bytes:
        """One whose digest is signed. It is fetched only if the mirror lacks it."""
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise RimmError(
                f"{path} has no SHA-256 digest", "Tell the operator.", ErrorKind.DAMAGED
            )
        file = self._folder / path
        if file.is_file() and hashlib.sha256(content := file.read_bytes()).hexdigest() == sha256:
            return content
        put(file, content := self._client.file(path, sha256, length))
        return content

    def _target(self, path: str, sha256: str, length: int) -> bytes:
        return self._file(f"targets/{stored_path(path, sha256)}", sha256, length)

    def metadata(self, name: str, listed: MetaFile) -> bytes:
        path = f"metadata/{listed.version}.{_plain(name, _ROLE_FILE)}"
        return self._file(path, (listed.hashes or {}).get("sha256", ""), listed.length or 0)

    def targets_of(self, role: Targets, is_top: bool) -> Iterator[str]:
        """Copies what a role lists, and gives the names of its packs."""
        files = [(x.path, x.hashes.get("sha256", ""), x.length) for x in role.targets.values()]
        transfers = Rulings.of(role).transfers if is_top else {}
        files += [(history_path(name), x.sha256, x.length) for name, x in transfers.items()]
        for path, sha256, length in files:
            content = self._target(_plain(path, _TARGET), sha256, length)
            if path != INDEX_PATH:
                history = History.parse(content, path)
                for release in history.releases:
                    place = archive_path(history.name, release.version)
                    self._target(place, release.sha256, release.length)
                yield history.name


def _require_room(folder: Path, anchor: Anchor, version: int) -> None:
    if (folder / "root.json").exists():
        old = Repository(folder)
        if old.anchor.id != anchor.id:
            cause = f"{folder} holds another registry"
            raise RimmError(cause, "Give a new folder.", ErrorKind.EXISTS)
        if old.snapshot.signed.version > version:
            cause = f"{folder} is newer than the registry that it would copy"
            raise RimmError(cause, "Copy from a source that is up to date.", ErrorKind.UNTRUSTED)
    elif {path.name for path in folder.iterdir()} - {"metadata", "targets"}:
        raise RimmError(f"{folder} holds other files", "Give a new folder.", ErrorKind.EXISTS)


def mirror(client: Client, folder: Path) -> int:
    """Make `folder` a copy, or bring it up to date. Returns how many packs it has."""
    roots, timestamp = client.verified_metadata()
    listed = parse_metadata(Timestamp, timestamp).signed.snapshot_meta
    folder.mkdir(parents=True, exist_ok=True)
    with locked_folder(folder):
        _require_room(folder, client.anchor, listed.version)
        copier, names = _Copier(client, folder), set[str]()
        snapshot = parse_metadata(Snapshot, copier.metadata("snapshot.json", listed)).signed
        for name, meta in snapshot.meta.items():
            role = parse_metadata(Targets, copier.metadata(name, meta)).signed
            names.update(copier.targets_of(role, name == "targets.json"))
        # Nothing above is in use until the timestamp points at it.
        for root in roots:
            put(folder / f"metadata/{parse_metadata(Root, root).signed.version}.root.json", root)
        put(folder / "metadata/timestamp.json", timestamp)
        put(folder / "root.json", roots[0])
    return len(names)

"""A registry as a consumer sees it. python-tuf decides what to trust; this says why it refused.

The cache keeps the newest metadata that verified, which is what exposes a rollback, and the
files that were downloaded, each named by its digest.
"""

import hashlib
from collections.abc import Iterator, Set
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from tuf.api import exceptions as tuf
from tuf.api.metadata import Metadata, Root, Snapshot, TargetFile, Targets
from tuf.api.serialization import DeserializationError
from tuf.ngclient import Updater

from rimm_compiler.paths import cache_dir, locked, write_atomically
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.models import (
    INDEX_PATH,
    History,
    Index,
    Release,
    archive_path,
    history_path,
)
from rimm_registry.refusals import Refusals, revoked
from rimm_registry.repository import stored_path
from rimm_registry.roots import Anchor, keyless_publishers, owner_of, publisher_in, role_of
from rimm_registry.rulings import Rulings
from rimm_registry.transport import Transport, UnreachableError, base_url, mirror_of

_TELL = "Nothing was changed. Tell the registry's operator, or try another mirror."
_ONLINE = "Run the command once without --offline."


class Unreachable(RimmError):
    """The registry gave no usable answer, as opposed to a false one."""

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(cause, cure, ErrorKind.UNREACHABLE)


class _Unsigned(RimmError):
    """A publisher's metadata lacks the signatures of their present keys."""

    def __init__(self, publisher: str) -> None:
        super().__init__(
            f"the packs of {publisher} are not duly signed", _TELL, ErrorKind.UNTRUSTED
        )
        self.publisher = publisher


def cached(sha256: str) -> bytes | None:
    """A downloaded file, if the cache has it intact."""
    path = cache_dir("registry", "files") / sha256
    content = path.read_bytes() if path.is_file() else None
    return content if content and hashlib.sha256(content).hexdigest() == sha256 else None


class _CachedMetadata(Transport):
    """Answers as a registry that has not changed since it was last seen."""

    def __init__(self, state: Path) -> None:
        super().__init__()
        self._timestamp = state / "timestamp.json"

    def _fetch(self, url: str) -> Iterator[bytes]:
        if url.endswith(".root.json"):
            raise tuf.DownloadHTTPError("no newer root", 404)
        if url.endswith("/timestamp.json") and self._timestamp.exists():
            return iter([self._timestamp.read_bytes()])
        raise UnreachableError("the cache does not hold what is needed")


class Client:
    def __init__(
        self, location: str, anchor: Anchor, project: Path, seen: int = 0, offline: bool = False
    ) -> None:
        self.location = location
        self.anchor = anchor
        self.seen = seen
        """The newest snapshot version known. It rises once the registry has been read."""
        mirror = mirror_of(anchor.name)
        self._url = base_url(mirror, Path.cwd()) if mirror else base_url(location, project)
        self._shown = mirror or location
        self._offline = offline
        self._state = cache_dir("registry", anchor.id)
        self._transport = _CachedMetadata(self._state) if offline else Transport()
        self._updater: Updater | None = None
        self._snapshot, self._targets, self._rulings = Snapshot(), Targets(), Rulings()
        self._histories: dict[str, History | None] = {}

    def _refusal(self, error: Exception, what: str) -> RimmError:
        here = f"the registry at {self._shown}"
        file = self._transport.last_url.rpartition("/")[2]
        match error:
            case UnreachableError():
                cure = _ONLINE if self._offline else "Check the address, or try --offline."
                return Unreachable(f"cannot read {here}: {error}", cure)
            case tuf.DownloadHTTPError(status_code=404) if file == "timestamp.json":
                return Unreachable(
                    f"there is no registry at {self._shown}: {error}",
                    "Give the folder or URL that holds root.json and metadata/.",
                )
            case tuf.DownloadLengthMismatchError():
                return RimmError(
                    f"{here} sent more bytes for {what} than allowed: "
                    "the response is endless, or the file has been altered",
                    _TELL,
                    ErrorKind.UNTRUSTED,
                )
            case tuf.SlowRetrievalError():
                return Unreachable(f"{here} is too slow in sending {what}", _TELL)
            case tuf.DownloadError():
                return Unreachable(f"cannot get {what} from {here}: {error}", _TELL)
            case tuf.LengthOrHashMismatchError() if self._transport.fell_short:
                return Unreachable(f"the download of {what} from {here} was cut short", _TELL)
            case DeserializationError():
                return Unreachable(f"{file} from {here} was cut short, or is not metadata", _TELL)
            case tuf.ExpiredMetadataError():
                renew = "Check this machine's clock. The operator runs `rimm registry refresh`."
                return RimmError(
                    f"the index of {here} has expired: {error}",
                    _ONLINE if self._offline else renew,
                    ErrorKind.UNTRUSTED,
                )
            case tuf.BadVersionNumberError():
                return RimmError(
                    f"{here} has been rolled back to an older index: {error}",
                    _TELL,
                    ErrorKind.UNTRUSTED,
                )
            case tuf.UnsignedMetadataError() if publisher := publisher_in(file):
                return _Unsigned(publisher)
            case tuf.UnsignedMetadataError():
                return RimmError(
                    f"{here} is not signed by the keys of the root that you trust: {error}",
                    "This is the wrong root, or an impostor. Get root.json from the operator.",
                    ErrorKind.UNTRUSTED,
                )
            case tuf.LengthOrHashMismatchError():
                return RimmError(
                    f"{what} from {here} has been altered: it does not match its signed digest",
                    _TELL,
                    ErrorKind.UNTRUSTED,
                )
        return RimmError(f"{here} has invalid metadata: {error}", _TELL, ErrorKind.DAMAGED)

    @contextmanager
    def _explained(self, what: str) -> Iterator[None]:
        try:
            yield
        except (tuf.RepositoryError, tuf.DownloadError) as error:
            raise self._refusal(error, what) from None

    def _refresh(self) -> Updater:
        updater = Updater(
            str(self._state),
            f"{self._url}/metadata",
            fetcher=self._transport,
            bootstrap=self.anchor.metadata.to_bytes(),
        )
        updater.refresh()
        self._snapshot = Metadata[Snapshot].from_file(str(self._state / "snapshot.json")).signed
        version = self._snapshot.version
        if version < self.seen:
            raise tuf.BadVersionNumberError(f"it is at {version}; rimm.lock has seen {self.seen}")
        self.seen = version
        self._targets = Metadata[Targets].from_file(str(self._state / "targets.json")).signed
        self._rulings = Rulings.of(self._targets)
        self._hear(distrusted=keyless_publishers(self._targets))
        return updater

    def _verified(self, path: str, sha256: str, length: int) -> bytes:
        content = self._transport.download_bytes(f"{self._url}/{path}", length)
        TargetFile(length, {"sha256": sha256}, path).verify_length_and_hashes(content)
        return content

    def _download(self, path: str, sha256: str, length: int) -> bytes:
        if not (len(sha256) == 64 and sha256.isalnum()):
            raise tuf.RepositoryError(f"{path} has no SHA-256 digest")
        content = cached(sha256)
        if content is None:
            content = self._verified(f"targets/{stored_path(path, sha256)}", sha256, length)
            write_atomically(cache_dir("registry", "files") / sha256, content)
        return content

    def _target(self, path: str, what: str) -> bytes | None:
        with locked(self._state / "lock"):
            with self._explained("its index"):
                self._updater = self._updater or self._refresh()
            with self._explained(what):
                # A publisher's role enters the snapshot only with their first release.
                roles = (
                    self._targets.delegations.get_roles_for_target(path)
                    if self._targets.delegations
                    else ()
                )
                if any(f"{role}.json" not in self._snapshot.meta for role, _ in islice(roles, 1)):
                    return None
                if (info := self._updater.get_targetinfo(path)) is None:
                    return None
                return self._download(path, info.hashes.get("sha256", ""), info.length)

    def _hear(self, distrusted: Set[str] = frozenset(), trusted: Set[str] = frozenset()) -> None:
        """Remember what the registry refuses."""
        version, rulings = self._targets.version, self._rulings

        def edit(old: Refusals) -> Refusals:
            is_new = version >= old.version
            owners = {name: transfer.publisher for name, transfer in rulings.transfers.items()}
            return Refusals(
                version=max(version, old.version),
                withdrawn=old.withdrawn | rulings.withdrawn,
                revoked=tuple(
                    sorted({*old.revoked} - trusted | distrusted if is_new else old.revoked)
                ),
                owners=owners if is_new else old.owners,
            )

        Refusals.change(self.anchor.id, edit)

    def _listed(self, name: str, what: str) -> History | None:
        """The releases as their publisher lists them, unless that publisher is revoked."""
        try:
            data = self._target(history_path(name), what)
        except _Unsigned as unsigned:
            self._hear(distrusted={unsigned.publisher})
            raise revoked(name, unsigned.publisher) from None
        if owner := owner_of(self._targets, name):
            role = self._targets.get_delegated_role(role_of(owner))
            self._hear(trusted={owner} if len(role.keyids) >= role.threshold else set())
            if owner in Refusals.read(self.anchor.id).revoked:
                raise revoked(name, owner)
        return None if data is None else History.parse(data, what)

    def history(self, name: str) -> History | None:
        """Raises `Refused` if its publisher has been revoked."""
        if name not in self._histories:
            what = f"the list of releases of {name}"
            history, transfer = self._listed(name, what), self._rulings.transfers.get(name)
            if transfer and transfer.supersedes(history):
                with self._explained(what):
                    data = self._download(history_path(name), transfer.sha256, transfer.length)
                history = History.parse(data, what)
            if history and history.name != name:
                raise RimmError(f"{what} is that of {history.name}", _TELL, ErrorKind.UNTRUSTED)
            withdrawn = Refusals.read(self.anchor.id).withdrawn
            self._histories[name] = history and history.marked(withdrawn)
        return self._histories[name]

    def verified_metadata(self) -> tuple[list[bytes], bytes]:
        """Each root from the anchor on, and the timestamp, as they are now."""
        with locked(self._state / "lock"), self._explained("its index"):
            self._refresh()
            first = self.anchor.metadata.signed.version
            last = Metadata[Root].from_file(str(self._state / "root.json")).signed.version
            paths = [f"root_history/{n}.root.json" for n in range(first, last + 1)]
            roots = [(self._state / path).read_bytes() for path in paths]
            return roots, (self._state / "timestamp.json").read_bytes()

    def file(self, path: str, sha256: str, length: int) -> bytes:
        """Any file of the registry whose digest is known. It is not cached."""
        with self._explained(path):
            return self._verified(path, sha256, length)

    def from_cache(self) -> "Client":
        """This registry as it was last seen, for as long as that has not expired."""
        return Client(self._url, self.anchor, Path(), self.seen, offline=True)

    def archive(self, name: str, release: Release) -> bytes:
        with self._explained(f"the archive of {name} {release.version}"):
            path = archive_path(name, release.version)
            return self._download(path, release.sha256, release.length)

    def index(self) -> Index:
        data = self._target(INDEX_PATH, "the search index")
        return Index() if data is None else Index.parse(data, "the search index")

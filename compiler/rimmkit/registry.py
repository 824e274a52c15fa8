"""Runs a registry, which is known by its folder.

`keys` are private keys, or folders of them, besides those that the user's key folder holds.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from http.server import ThreadingHTTPServer
from pathlib import Path

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry import delegation, publish, rotation, stewardship
from rimm_registry import review as reviewing
from rimm_registry.audit import Audit, audit
from rimm_registry.create import create
from rimm_registry.keyring import public_key, publisher_key_path
from rimm_registry.keys import ensure_key
from rimm_registry.mirror import mirror as copy_registry
from rimm_registry.models import History
from rimm_registry.repository import Repository, keys_folder
from rimm_registry.review import Review
from rimm_registry.roots import role_of
from rimm_registry.rotation import RoleState
from rimm_registry.serve import make_server, url_of
from rimm_registry.site import DEFAULT_FOLDER, build_site
from rimm_registry.sources import browse
from rimm_registry.submission import SUBMISSIONS, Submission
from rimmkit.basics import SILENT, Kernels, Listener, Paths, StrPath, path_of, paths_of, words_of
from rimmkit.workbench import workbench

__all__ = ["Audit", "Review", "RoleState"]

Agree = Callable[[list[str]], bool]
"""Is shown what is about to be signed, line by line, and says whether to go on."""


@dataclass(frozen=True)
class Registry:
    name: str
    id: str
    """The fingerprint of its first root."""
    keys: Path
    """The folder in which its maker has its private keys."""
    expires: datetime
    roles: list[RoleState]
    names: dict[str, list[str]]
    """The names that each publisher's role owns."""

    def to_json(self) -> dict[str, object]:
        roles = [
            vars(state)
            | {"expires": state.expires and f"{state.expires:%Y-%m-%d}"}
            | {"names": self.names.get(state.role, [])}
            for state in self.roles
        ]
        return {"name": self.name, "id": self.id, "roles": roles}


@dataclass(frozen=True)
class KeyPair:
    private: Path
    public: Path
    id: str
    is_new: bool


@dataclass(frozen=True)
class Catalogue:
    index: Path
    packs: int


@dataclass(frozen=True)
class Mirror:
    name: str
    """The registry's."""
    packs: int
    expires: datetime


@dataclass(frozen=True)
class Server:
    http: ThreadingHTTPServer
    """Call its `serve_forever`, and close it afterwards."""
    url: str
    catalogue_url: str | None


def describe(folder: StrPath) -> Registry:
    """A registry's identity, and each role with its keys and expiry."""
    repository = Repository(Path(folder))
    anchor, expires = repository.anchor, repository.timestamp.signed.expires
    names = {role_of(who): patterns for who, patterns in repository.publishers().items()}
    roles = rotation.role_states(repository)
    return Registry(anchor.name, anchor.id, keys_folder(anchor), expires, roles, names)


def init(
    folder: StrPath,
    *,
    name: str = "",
    publisher: str = "maintainer",
    root_keys: int = 1,
    root_holders: Paths = None,
    threshold: int = 1,
    expiry_days: int = 30,
) -> Registry:
    """Make a registry, its keys, a contributor's guide and CI workflows."""
    create(Path(folder), name, publisher, root_keys, paths_of(root_holders), threshold, expiry_days)
    return describe(folder)


def keygen(path: StrPath | None = None) -> KeyPair:
    """Make a signing key, unless it exists. The default is the user's key as a publisher."""
    private = Path(path or publisher_key_path())
    is_new, public = ensure_key(private), private.with_suffix(".pub")
    return KeyPair(private, public, public_key(public).keyid, is_new)


def _note_trust(trusted: bool, folder: StrPath, publisher: str, listener: Listener) -> None:
    if not trusted:
        listener.note(
            f"consumers refuse the packs of {publisher} until, with enough delegated keys, "
            f"they run `rimm registry endorse {folder} {publisher}`"
        )


def delegate(
    folder: StrPath,
    publisher: str,
    *,
    names: str | Iterable[str] = (),
    public_keys: Paths = None,
    threshold: int | None = None,
    keys: Paths = None,
    listener: Listener = SILENT,
) -> list[str]:
    """Add a publisher, or give one more names or keys. Returns all the names that they own."""
    trusted = delegation.delegate(
        Path(folder), publisher, words_of(names), paths_of(public_keys), threshold, paths_of(keys)
    )
    _note_trust(trusted, folder, publisher, listener)
    return Repository(Path(folder)).publishers()[publisher]


def revoke(
    folder: StrPath,
    publisher: str,
    *,
    keyids: str | Iterable[str] = (),
    keys: Paths = None,
    listener: Listener = SILENT,
) -> None:
    """Revoke these keys of a publisher for good, or all of them."""
    trusted = delegation.revoke(Path(folder), publisher, words_of(keyids), paths_of(keys))
    _note_trust(trusted, folder, publisher, listener)


def releases(folder: StrPath, publisher: str) -> list[str]:
    """A line for each release under a publisher's names."""
    return delegation.releases_of(Repository(Path(folder)), publisher)


def withdraw(folder: StrPath, name: str, version: str, *, reason: str, keys: Paths = None) -> None:
    """Have every consumer refuse one release, for good."""
    stewardship.withdraw(Path(folder), name, version, reason, paths_of(keys))


def transfer(folder: StrPath, name: str, publisher: str, *, keys: Paths = None) -> History:
    """Hand one pack to another publisher, and return the releases that go with it."""
    return stewardship.transfer(Path(folder), name, publisher, paths_of(keys))


def endorse(
    folder: StrPath, publisher: str, *, submit: bool = False, keys: Paths = None
) -> list[str]:
    """Sign all of a publisher's packs again. Returns a line for each release."""
    return publish.endorse(publish.Destination(Path(folder), paths_of(keys), submit), publisher)


def rotate(
    folder: StrPath,
    role: str,
    *,
    add: Paths = None,
    remove: str | Iterable[str] = (),
    threshold: int | None = None,
    stage: bool = False,
    keys: Paths = None,
    listener: Listener = SILENT,
) -> Path | None:
    """Make the edits that are named, or else replace all of a role's keys by new ones.

    Returns the folder of the new keys, if any were made.
    """
    edits = rotation.KeyEdits(words_of(remove), paths_of(add), threshold)
    if rotation.rotate(Path(folder), role, edits, paths_of(keys), stage):
        listener.note("this joins the changes that were staged before, so all must sign again")
    if stage and role == rotation.ONLINE:
        listener.note(f"once that root is published, run `rimm registry rotate {folder} index`")
    return keys_folder(Repository(Path(folder)).anchor) if edits.replace_all else None


def _require_agreement(agreed: bool) -> None:
    if not agreed:
        raise RimmError("nothing was signed", kind=ErrorKind.DENIED)


def cosign_root(folder: StrPath, agree: Agree, *, keys: Paths = None) -> bool:
    """Add a signature to the staged root. Returns whether that was enough to publish it."""
    repository = Repository(Path(folder))
    staged = rotation.staged_root(repository).signed
    _require_agreement(agree(rotation.describe_root_change(repository.root.signed, staged)))
    return rotation.cosign_root(Path(folder), staged, paths_of(keys))


def cosign_submission(
    folder: StrPath, publisher: str, agree: Agree, *, keys: Paths = None
) -> tuple[int, int]:
    """Add a signature to a publisher's submission. Returns how many it has, and needs."""
    repository = Repository(Path(folder))
    submission = Submission.load(Path(folder, SUBMISSIONS, publisher))
    found = reviewing.describe(repository, submission)
    _require_agreement(agree([*found.diff, *found.changes]))
    return publish.cosign(Path(folder), publisher, submission.metadata.signed_bytes, paths_of(keys))


def refresh(folder: StrPath, *, keys: Paths = None, listener: Listener = SILENT) -> datetime:
    """Sign a new timestamp, and renew what is near its expiry. Returns the first expiry."""
    for state in rotation.refresh(Path(folder), paths_of(keys)):
        when = f"{'expired' if state.has_expired else 'expires'} on {state.expires:%Y-%m-%d}"
        listener.note(f"{state.role} {when}, and its keys are not at hand")
    return rotation.require_unexpired(Repository(Path(folder)))


def verify(folder: StrPath, *, root: StrPath | None = None) -> Audit:
    """Check every signature, expiry and archive. `root` is needed unless the user made it."""
    return audit(Path(folder), path_of(root))


def review(
    folder: StrPath,
    submissions: Paths = None,
    *,
    tests: bool = True,
    allow_run: bool = False,
    kernels: Kernels = None,
    plugins: Paths = None,
    listener: Listener = SILENT,
) -> list[Review]:
    """Check these submissions, or all that wait, and say what they change. Needs no key."""
    bench = workbench(kernels, plugins, listener, allow_run)
    return reviewing.review(Path(folder), paths_of(submissions), bench, tests)


def accept(
    folder: StrPath,
    submissions: Paths = None,
    *,
    tests: bool = True,
    allow_run: bool = False,
    kernels: Kernels = None,
    plugins: Paths = None,
    keys: Paths = None,
    listener: Listener = SILENT,
) -> list[Review]:
    """Review submissions, and publish those that have no problem."""
    bench = workbench(kernels, plugins, listener, allow_run)
    return list(reviewing.accept(Path(folder), paths_of(submissions), bench, tests, paths_of(keys)))


def site(folder: StrPath, output: StrPath | None = None, *, url: str = "") -> Catalogue:
    """Build a searchable catalogue of static pages."""
    place = Path(output or Path(folder, DEFAULT_FOLDER))
    return Catalogue(place / "index.html", build_site(Path(folder), place, url))


def mirror(source: StrPath, folder: StrPath, *, root: StrPath | None = None) -> Mirror:
    """Copy a registry to a folder, or bring that copy up to date. Needs no key."""
    known = Path(folder, "root.json")
    anchor = path_of(root) or (known if known.is_file() else None)
    sources, alias = browse(Path.cwd(), str(source), anchor, offline=False)
    assert alias
    packs, copy = copy_registry(sources[alias], Path(folder)), Repository(Path(folder))
    return Mirror(copy.anchor.name, packs, rotation.require_unexpired(copy))


def serve(folder: StrPath, *, host: str = "127.0.0.1", port: int = 0) -> Server:
    """A web server for the folder, which is listening but does not answer yet."""
    http = make_server(Repository(Path(folder)).folder, host, port)
    url, has_catalogue = url_of(http), Path(folder, DEFAULT_FOLDER).is_dir()
    return Server(http, url, f"{url}/{DEFAULT_FOLDER}/" if has_catalogue else None)

"""What a publisher does: release a version, yank one, deprecate a name, or sign afresh."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry import archive
from rimm_registry.admission import admit, examine, refuse_second_upload
from rimm_registry.change import editing, now
from rimm_registry.checking import Workbench
from rimm_registry.compatibility import require_compatible
from rimm_registry.contents import Contents
from rimm_registry.delegation import known_role, releases_of
from rimm_registry.models import History, Release, archive_path
from rimm_registry.prospect import Prospect
from rimm_registry.repository import Repository
from rimm_registry.submission import SUBMISSIONS, Submission, begin, require_key


@dataclass(frozen=True)
class Destination:
    folder: Path
    keys: Sequence[Path] = ()
    submit: bool = False
    """Leave a signed submission in the folder, instead of changing the registry."""


@contextmanager
def _signing(
    to: Destination,
    repository: Repository,
    publisher: str,
    what: str,
    tested: dict[tuple[str, str], tuple[str, ...]] | None = None,
    endorse: bool = False,
) -> Iterator[Submission]:
    keyring = repository.keyring(to.keys)
    require_key(repository, keyring, publisher, what)
    if not to.submit and not keyring.signers(repository.root.signed.roles["timestamp"].keyids):
        raise RimmError(
            f"you do not hold the online keys of the registry in {to.folder}",
            "As a contributor, add --submit. As its operator, give them with --key.",
            ErrorKind.DENIED,
        )
    submission = begin(repository, publisher, resume=to.submit, endorse=endorse)
    yield submission
    submission.sign(repository, keyring)
    if to.submit:
        submission.save()
    else:
        admit(
            repository,
            keyring,
            submission,
            examine(repository, submission),
            {} if tested is None else tested,
        )


def _owner(repository: Repository, name: str) -> str:
    owner = repository.owner(name)
    if owner is None:
        raise RimmError(
            f"no publisher owns the name {name}",
            "See `rimm registry delegate`.",
            ErrorKind.NOT_FOUND,
        )
    return owner


def add_release(submission: Submission, history: History | None, contents: Contents) -> Release:
    name, version = contents.name, contents.summary.version
    if history and history.find(version):
        raise refuse_second_upload(name, version)
    if history and history.kind != contents.kind:
        raise RimmError(
            f"{name} is published as a {history.kind}", "Choose another name.", ErrorKind.EXISTS
        )
    data = archive.build(contents.files)
    submission.add(archive_path(name, version), data)
    release = Release(
        **contents.summary.model_dump(),
        sha256=hashlib.sha256(data).hexdigest(),
        length=len(data),
        content=archive.content_digest(contents.files),
        published=f"{now():%Y-%m-%d}",
    )
    submission.set_history(
        History(
            name=name,
            kind=contents.kind,
            publisher=submission.publisher,
            deprecated=history and history.deprecated,
            releases=(*(history.releases if history else ()), release),
            transfers=history.transfers if history else 0,
        )
    )
    return release


def _without_unaccepted(repository: Repository, history: History, version: str) -> History | None:
    """A version that only waits for review can still be replaced."""
    published, waiting = repository.history(history.name), history.find(version)
    if published and published.find(version):
        return history
    releases = tuple(release for release in history.releases if release is not waiting)
    return history.model_copy(update={"releases": releases}) if releases else None


def publish(
    to: Destination, contents: Contents, bench: Workbench, notify: Callable[[str], None]
) -> tuple[str, Release]:
    """Compile `contents`, test it on the bench's kernels, and release it. Returns who signed."""
    name, version = contents.name, contents.summary.version
    tested: dict[tuple[str, str], tuple[str, ...]] = {}
    with editing(to.folder) as repository:
        publisher = _owner(repository, name)
        with _signing(to, repository, publisher, f"the name {name}", tested) as submission:
            history = submission.history(repository, name)
            history = history and _without_unaccepted(repository, history, version)
            release = add_release(submission, history, contents)
            prospect = Prospect(repository, submission)
            available = prospect.dependencies_of(contents, local=True)
            bench.require_compiles(contents, available, "Mend it, then publish again.")
            plugins = prospect.plugins_of(contents)
            for warning in require_compatible(prospect, contents, available | plugins):
                notify(warning)
            tested[name, version] = bench.require_tests_pass(contents, available)
    return publisher, release


@contextmanager
def _editing_history(to: Destination, name: str) -> Iterator[tuple[Submission, History]]:
    with (
        editing(to.folder) as repository,
        _signing(to, repository, _owner(repository, name), f"the name {name}") as submission,
    ):
        history = submission.history(repository, name)
        if history is None:
            raise RimmError(
                f"{to.folder} has no pack {name}",
                "Look for it with `rimm search`.",
                ErrorKind.NOT_FOUND,
            )
        yield submission, history


def yank(to: Destination, name: str, version: str, reason: str | None) -> None:
    """Keep a release from being chosen anew. A reason of None undoes that."""
    with _editing_history(to, name) as (submission, history):
        chosen = history.require(version)
        yanked = chosen.model_copy(update={"yanked": reason})
        releases = tuple(yanked if release is chosen else release for release in history.releases)
        submission.set_history(history.model_copy(update={"releases": releases}))


def deprecate(to: Destination, name: str, reason: str | None) -> None:
    with _editing_history(to, name) as (submission, history):
        submission.set_history(history.model_copy(update={"deprecated": reason}))


def endorse(to: Destination, publisher: str) -> list[str]:
    """Sign all of a publisher's packs again, with their present keys. Returns the releases."""
    with (
        editing(to.folder) as repository,
        _signing(to, repository, publisher, f"the role {publisher}", endorse=True),
    ):
        return releases_of(repository, publisher)


def cosign(folder: Path, publisher: str, agreed: bytes, keys: Sequence[Path]) -> tuple[int, int]:
    """Sign a waiting submission if it is still `agreed`. Returns signatures held and needed."""
    with editing(folder) as repository:
        role, keyring = known_role(repository, publisher), repository.keyring(keys)
        require_key(repository, keyring, publisher, "the submission")
        submission = Submission.load(folder / SUBMISSIONS / publisher)
        if submission.metadata.signed_bytes != agreed:
            raise RimmError(
                "the submission changed while you were reading it", "Look again.", ErrorKind.BUSY
            )
        submission.sign(repository, keyring)
        submission.save()
        result = repository.targets.signed.get_verification_result(
            role, agreed, submission.metadata.signatures
        )
        return len(result.signed), result.threshold

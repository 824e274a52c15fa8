"""The rules that every change by a publisher passes before it enters a registry."""

from collections.abc import Mapping
from dataclasses import dataclass

from packaging.version import Version
from tuf.api.metadata import TargetFile

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.change import Change, now
from rimm_registry.contents import Contents, open_release
from rimm_registry.delegation import known_role
from rimm_registry.indexing import search_terms, with_terms
from rimm_registry.keyring import Keyring
from rimm_registry.models import Entry, History, Index, archive_path, check_name, history_path
from rimm_registry.repository import Repository
from rimm_registry.roots import REVOKED_KEYS, role_of
from rimm_registry.submission import ADDRESSEE, RESUBMIT, Submission, addressee

Tested = Mapping[tuple[str, str], tuple[str, ...]]
"""For a name and a version, the kernels on which its tests passed."""


@dataclass(frozen=True)
class Edit:
    """What a submission does to one name."""

    before: History | None
    after: History
    added: dict[str, Contents]
    """The new releases, by version."""


def refuse_second_upload(name: str, version: str) -> RimmError:
    return RimmError(
        f"{name} {version} is already published, and a published version never changes",
        "Raise the version in the manifest. `rimm yank` stops a bad release from being chosen.",
        ErrorKind.EXISTS,
    )


def _check_signature(repository: Repository, submission: Submission) -> None:
    publisher, metadata = submission.publisher, submission.metadata
    role, targets = known_role(repository, publisher), repository.targets.signed
    result = targets.get_verification_result(role, metadata.signed_bytes, metadata.signatures)
    if not result.verified:
        if set(metadata.signatures) & set(targets.unrecognized_fields.get(REVOKED_KEYS, [])):
            raise RimmError(
                f"the submission of {publisher} is signed by a revoked key",
                "Sign it with a key that the registry lists: see `rimm registry roles`.",
                ErrorKind.UNTRUSTED,
            )
        raise RimmError(
            f"the submission has {len(result.signed)} valid signatures by {publisher}, "
            f"and needs {result.threshold}",
            "Give more keys with --key, or let each holder run `rimm registry cosign DIR "
            f"--publisher {publisher}`. If it was edited after signing, submit it again.",
            ErrorKind.UNTRUSTED,
        )
    signed, current = metadata.signed, repository.role(role)
    if signed.unrecognized_fields != {ADDRESSEE: addressee(repository, publisher)}:
        raise RimmError(
            "the submission was made for another registry or publisher",
            RESUBMIT,
            ErrorKind.UNTRUSTED,
        )
    if signed.version != (current.signed.version + 1 if current else 1) or signed.is_expired(now()):
        raise RimmError(f"the submission of {publisher} is out of date", RESUBMIT)
    if signed.delegations is not None:
        raise RimmError("a publisher cannot delegate further", RESUBMIT, ErrorKind.DENIED)


def _check_history(before: History | None, after: History, name: str, publisher: str) -> None:
    if (after.name, after.publisher, after.kind) != (name, publisher, (before or after).kind):
        raise RimmError(f"the releases of {name} give another name, publisher or kind", RESUBMIT)
    if after.transfers != (before.transfers if before else 0):
        raise RimmError(f"{name} has changed hands since the submission was made", RESUBMIT)
    seen = set()
    for release in after.releases:
        if Version(release.version) in seen:
            raise refuse_second_upload(name, release.version)
        seen.add(Version(release.version))
    for old in before.releases if before else ():
        new = after.find(old.version)
        if new is None or new.model_copy(update={"yanked": old.yanked}) != old:
            raise refuse_second_upload(name, old.version)


def _edit(repository: Repository, submission: Submission, path: str) -> Edit:
    name = path.removeprefix("packs/").removesuffix("/releases.json")
    if path != history_path(check_name(name)):
        raise RimmError(f"the submission names {path}, which is no list of releases", RESUBMIT)
    if (owner := repository.owner(name)) != submission.publisher:
        raise RimmError(
            f"the name {name} belongs to the publisher {owner}, not to {submission.publisher}",
            "Rename the pack, or ask the operator to delegate the name.",
            ErrorKind.DENIED,
        )
    before, after = repository.history(name), submission.history(repository, name)
    assert after is not None
    _check_history(before, after, name, submission.publisher)
    added = {
        release.version: open_release(after, release, submission.archive(name, release))
        for release in after.releases
        if not (before and before.find(release.version))
    }
    return Edit(before, after, added)


def examine(repository: Repository, submission: Submission) -> list[Edit]:
    """What the submission would change, if its signature, names and archives are in order."""
    _check_signature(repository, submission)
    return edits_of(repository, submission)


def edits_of(repository: Repository, submission: Submission) -> list[Edit]:
    """As `examine`, but whoever has signed it."""
    current = repository.role(role_of(submission.publisher))
    old: dict[str, TargetFile] = current.signed.targets if current else {}
    new = submission.metadata.signed.targets
    if dropped := set(old) - set(new):
        raise RimmError(
            f"the submission deletes {min(dropped)}, and published versions never go away",
            "Use `rimm yank` or `rimm deprecate`.",
            ErrorKind.DENIED,
        )
    return [_edit(repository, submission, p) for p in sorted(new) if new[p] != old.get(p)]


def admit(
    repository: Repository,
    keyring: Keyring,
    submission: Submission,
    edits: list[Edit],
    tested: Tested,
) -> None:
    """Commit a submission that `examine` has passed."""
    change, index = Change(repository, keyring), repository.index()
    entries = {name: with_terms(repository, entry) for name, entry in index.entries.items()}
    for edit in edits:
        name = edit.after.name
        change.add_file(history_path(name), submission.history_bytes(name))
        results = dict(entries[name].tested) if name in entries else {}
        for release in (r for r in edit.after.releases if r.version in edit.added):
            change.add_file(archive_path(name, release.version), submission.archive(name, release))
            if kernels := tested.get((name, release.version)):
                results[release.version] = kernels
        terms = search_terms(repository, edit.after, edit.added)
        entries[name] = Entry.of(edit.after, results, terms)
    change.index = Index(entries=entries, revoked=index.revoked - {submission.publisher})
    change.publishers[role_of(submission.publisher)] = submission.metadata
    change.commit()

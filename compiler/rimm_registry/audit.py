"""Checks a whole registry: every signature, expiry, list of releases and archive."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.archive import holds_private_key
from rimm_registry.change import now
from rimm_registry.compatibility import why_broken
from rimm_registry.contents import open_release
from rimm_registry.models import Entry, Index
from rimm_registry.prospect import Prospect
from rimm_registry.repository import Repository, keys_folder
from rimm_registry.roots import Anchor
from rimm_registry.rotation import role_states


@dataclass
class Audit:
    names: int = 0
    releases: int = 0
    problems: list[str] = field(default_factory=list)


def _private_keys(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and ".git" not in path.relative_to(folder).parts:
            with path.open("rb") as handle:
                if holds_private_key(handle.read(1 << 16)):
                    yield path


def _audit_name(repository: Repository, index: Index, name: str, publisher: str) -> int:
    history = repository.history(name)
    if history is None or (history.name, history.publisher) != (name, publisher):
        raise RimmError(f"{publisher} lists {name}, which is not theirs", kind=ErrorKind.UNTRUSTED)
    for release in history.releases:
        open_release(history, release, repository.archive(name, release))
    entry = index.entries.get(name)
    if entry is None or entry != Entry.of(history, entry.tested, entry.terms):
        raise RimmError(f"the search index is wrong about {name}", kind=ErrorKind.DAMAGED)
    if (current := history.current()).dependencies and not current.flaw:
        prospect = Prospect(repository)
        if why := why_broken(prospect, prospect.open(history, current)):
            raise RimmError(f"with the newest releases that it allows, {why}")
    return len(history.releases)


def audit(folder: Path, root: Path | None = None) -> Audit:
    """The registry must be the one that `root` anchors, or else one that the user made."""
    if not (folder / "root.json").is_file():
        Repository(folder)
    found = Audit(problems=[f"{path} is a private key" for path in _private_keys(folder)])
    anchor = Anchor.parse(root.read_bytes(), str(root)) if root else None
    try:
        repository = Repository(folder)
        index, states = repository.index(), role_states(repository)
    except RimmError as error:
        found.problems.append(error.cause)
        return found
    if anchor and anchor.id != repository.anchor.id:
        found.problems.append(f"{root} is not this registry's first root")
    if repository.unfinished_rotation:
        found.problems.append("a key rotation was interrupted: run `rimm registry refresh`")
    for state in states:
        if not state.signed:
            found.problems.append(f"{state.role} is not signed by its present keys")
        elif state.expires and state.expires <= now():
            found.problems.append(f"{state.role} expired on {state.expires:%Y-%m-%d}")
    for publisher in repository.publishers():
        for name in repository.names(publisher):
            found.names += 1
            try:
                found.releases += _audit_name(repository, index, name, publisher)
            except RimmError as error:
                found.problems.append(error.cause)
    # Anyone can make a registry that agrees with the root that lies in it.
    if not (found.problems or anchor or keys_folder(repository.anchor).is_dir()):
        raise RimmError(
            f"{folder} agrees with its own root.json, but nothing shows that root to be genuine",
            "Give --root FILE: the registry's root.json, from a source that you trust.",
            ErrorKind.UNTRUSTED,
        )
    return found

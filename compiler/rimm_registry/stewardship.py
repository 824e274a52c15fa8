"""What an operator can do about one pack without its publisher."""

from collections.abc import Sequence
from pathlib import Path

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.change import Change, editing
from rimm_registry.delegation import assign_names, known_role
from rimm_registry.indexing import search_terms
from rimm_registry.models import Entry, History, check_name, history_path, release_key
from rimm_registry.repository import Repository
from rimm_registry.rulings import Transfer


def _published(repository: Repository, name: str) -> History:
    if not (history := repository.history(check_name(name))):
        cause = f"{repository.folder} has no pack {name}"
        raise RimmError(cause, "Look for it with `rimm search`.", ErrorKind.NOT_FOUND)
    return history


def _commit(change: Change, repository: Repository, history: History) -> None:
    index = repository.index()
    terms = search_terms(repository, history, {})
    entry = Entry.of(history, index.entries[history.name].tested, terms)
    change.index = index.model_copy(update={"entries": index.entries | {history.name: entry}})
    change.commit()


def withdraw(folder: Path, name: str, version: str, reason: str, keys: Sequence[Path]) -> None:
    """Have every consumer refuse one release, for good."""
    with editing(folder) as repository:
        history, change = _published(repository, name), Change(repository, repository.keyring(keys))
        key = release_key(name, history.require(version).version)
        withdrawn = repository.rulings.withdrawn | {key: reason}
        repository.rulings.model_copy(update={"withdrawn": withdrawn}).store_in(change.targets)
        _commit(change, repository, history.marked(withdrawn))


def transfer(folder: Path, name: str, publisher: str, keys: Sequence[Path]) -> History:
    """Hand one pack to another publisher. The operator vouches for the releases that it has."""
    with editing(folder) as repository:
        known_role(repository, publisher)
        before, change = _published(repository, name), Change(repository, repository.keyring(keys))
        if before.publisher == publisher:
            raise RimmError(f"{name} belongs to {publisher} already", kind=ErrorKind.EXISTS)
        count = before.transfers + 1
        history = before.model_copy(update={"publisher": publisher, "transfers": count})
        file = change.add_file(history_path(name), history.to_bytes())
        handed = Transfer(
            publisher=publisher, count=count, sha256=file.hashes["sha256"], length=file.length
        )
        transfers = repository.rulings.transfers | {name: handed}
        repository.rulings.model_copy(update={"transfers": transfers}).store_in(change.targets)
        for other, patterns in repository.publishers().items():
            assign_names(
                change.targets, other, [*patterns, name] if other == publisher else patterns
            )
        _commit(change, repository, history)
        return history

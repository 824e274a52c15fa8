"""Who may publish which names, and taking that right away."""

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from tuf.api.metadata import DelegatedRole, Targets

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.change import Change, editing
from rimm_registry.keyring import public_key
from rimm_registry.models import check_name, history_path
from rimm_registry.repository import Repository, is_signed
from rimm_registry.roots import NAMES, REVOKED_KEYS, owner_of, publishers_of, role_of
from rimm_registry.rulings import Rulings


def _check_pattern(repository: Repository, publisher: str, pattern: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,63}\*?", pattern):
        raise RimmError(
            f"{pattern!r} is not a name or a prefix", "Write it as acme-core or as 'acme-*'."
        )
    for other, patterns in repository.publishers().items():
        for theirs in patterns if other != publisher else []:
            is_carved_out = theirs in repository.rulings.transfers and theirs != pattern
            overlaps = fnmatchcase(pattern, theirs) or fnmatchcase(theirs, pattern)
            if overlaps and theirs != "*" and not is_carved_out:
                raise RimmError(
                    f"{pattern} overlaps {theirs}, which belongs to {other}",
                    "Choose other names.",
                    ErrorKind.EXISTS,
                )


def _check_nothing_changes_hands(repository: Repository, targets: Targets) -> None:
    for publisher in repository.publishers():
        for name in repository.names(publisher):
            if owner_of(targets, name) != publisher:
                raise RimmError(
                    f"that would take {name} from {publisher}, who has published it",
                    "Choose other names.",
                    ErrorKind.EXISTS,
                )


def all_but(prefix: str, names: set[str]) -> Iterator[str]:
    """Patterns for every name that starts with `prefix`, except `names`. TUF has no exclusions."""
    if not (names := {name for name in names if name.startswith(prefix)}):
        yield f"{prefix}*"
        return
    if prefix not in names:
        yield prefix
    letters = sorted({name[len(prefix)] for name in names - {prefix}})
    yield f"{prefix}[!{''.join(letters)}]*" if letters else f"{prefix}?*"  # A hyphen sorts first.
    for letter in letters:
        yield from all_but(prefix + letter, names)


def assign_names(targets: Targets, publisher: str, patterns: Iterable[str]) -> None:
    """Let a publisher own these patterns, less the names that were handed to others."""
    transfers = Rulings.of(targets).transfers
    lost = {name for name, transfer in transfers.items() if transfer.publisher != publisher}
    written, spelt = sorted(set(patterns) - lost), list[str]()
    for pattern in written:
        # The publisher of `*` is tried last, and so takes nothing from another.
        spelt += all_but(pattern[:-1], lost) if pattern[1:].endswith("*") else [pattern]
    role = targets.get_delegated_role(role_of(publisher))
    assert isinstance(role, DelegatedRole)
    role.paths = sorted(map(history_path, spelt))
    role.unrecognized_fields = {} if spelt == written else {NAMES: written}


def releases_of(repository: Repository, publisher: str) -> list[str]:
    """A line for each release under a publisher's names."""
    return [
        f"{history.name} {r.version}  {r.published}  {r.sha256}  {r.flaw}".rstrip()
        for history in filter(None, map(repository.history, repository.names(publisher)))
        for r in history.releases
    ]


def known_role(repository: Repository, publisher: str) -> str:
    if publisher not in repository.publishers():
        raise RimmError(
            f"this registry has no publisher {publisher}",
            f"It has: {', '.join(repository.publishers())}. Its operator adds one with "
            "`rimm registry delegate`.",
            ErrorKind.NOT_FOUND,
        )
    return role_of(publisher)


def _commit(change: Change, repository: Repository, publisher: str) -> bool:
    """Commit, and say whether the publisher's packs, if any, are still duly signed."""
    metadata = repository.role(role_of(publisher))
    trusted = metadata is None or is_signed(change.targets, role_of(publisher), metadata)
    index = repository.index()
    revoked = index.revoked - {publisher} if trusted else index.revoked | {publisher}
    if revoked != index.revoked:
        change.index = index.model_copy(update={"revoked": revoked})
    change.commit()
    return trusted


def delegate(
    folder: Path,
    publisher: str,
    patterns: Sequence[str] = (),
    public_keys: Sequence[Path] = (),
    threshold: int | None = None,
    keys: Sequence[Path] = (),
) -> bool:
    """Add a publisher, or give one more names or keys. False if they must now sign again."""
    role_name = role_of(check_name(publisher, "publisher"))
    with editing(folder) as repository:
        change = Change(repository, repository.keyring(keys))
        delegations = change.targets.delegations
        assert delegations is not None and delegations.roles is not None
        if role_name not in delegations.roles:
            if not patterns or not public_keys:
                raise RimmError(
                    f"{publisher} is a new publisher, and needs names and a key",
                    f"Give --names '{publisher}-*' and --public-key FILE.",
                )
            delegations.roles[role_name] = DelegatedRole(role_name, [], 1, True, [])
        role = delegations.roles[role_name]
        for pattern in patterns:
            _check_pattern(repository, publisher, pattern)
        assign_names(
            change.targets, publisher, [*publishers_of(change.targets)[publisher], *patterns]
        )
        for path in public_keys:
            key = public_key(path)
            if key.keyid in change.targets.unrecognized_fields.get(REVOKED_KEYS, []):
                raise RimmError(
                    f"{path} is a key that was revoked", "Ask for a new key.", ErrorKind.UNTRUSTED
                )
            change.targets.add_key(key, role_name)
        role.threshold = threshold or role.threshold
        if role.threshold > len(role.keyids):
            raise RimmError(
                f"{publisher} would need {role.threshold} signatures from {len(role.keyids)} keys",
                "Give more keys with --public-key, or lower --threshold.",
            )
        # The first match owns a name, so the publisher of all remaining names stays last.
        delegations.roles = dict(
            sorted(delegations.roles.items(), key=lambda r: history_path("*") in (r[1].paths or []))
        )
        _check_nothing_changes_hands(repository, change.targets)
        return _commit(change, repository, publisher)


def pick_keys(keyids: Sequence[str], prefixes: Sequence[str], role: str) -> list[str]:
    """The keys that `prefixes` name, or all of them if there are no prefixes."""
    for prefix in prefixes:
        if sum(keyid.startswith(prefix.lower()) for keyid in keyids) != 1:
            raise RimmError(
                f"{prefix} does not name one key of {role}",
                f"Its keys are: {', '.join(keyid[:12] for keyid in keyids) or 'none'}.",
                ErrorKind.NOT_FOUND,
            )
    return [k for k in keyids if k.startswith(tuple(p.lower() for p in prefixes) or "")]


def revoke(
    folder: Path, publisher: str, keyids: Sequence[str] = (), keys: Sequence[Path] = ()
) -> bool:
    """Withdraw keys for good. The names stay reserved. False if the packs are now refused."""
    with editing(folder) as repository:
        role = known_role(repository, publisher)
        change = Change(repository, repository.keyring(keys))
        targets = change.targets
        chosen = pick_keys(copy.copy(targets.get_delegated_role(role).keyids), keyids, publisher)
        for keyid in chosen:
            targets.revoke_key(keyid, role)
        earlier = targets.unrecognized_fields.get(REVOKED_KEYS, [])
        targets.unrecognized_fields[REVOKED_KEYS] = sorted({*earlier, *chosen})
        return _commit(change, repository, publisher)

"""The registry's own keys over time: replacing them, and renewing what is about to expire."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from tuf.api.exceptions import RepositoryError
from tuf.api.metadata import Metadata, Root, Targets

from rimm_compiler.paths import put
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.change import ONLINE_ROLES, Change, add_signatures, editing, now, successor
from rimm_registry.delegation import pick_keys
from rimm_registry.keyring import Keyring, public_key
from rimm_registry.repository import Repository, is_signed
from rimm_registry.roots import INDEX_ROLE, parse_metadata, role_of

STAGED_ROOT = "staged-root.json"
OWN_ROLES = ("root", "targets", "snapshot", "timestamp", INDEX_ROLE)
ONLINE = "online"
_STAGE = "Delete any such file, and stage a root with `rimm registry rotate --stage`."
_RENEW_WITHIN = timedelta(days=180)


@dataclass(frozen=True)
class RoleState:
    role: str
    keyids: list[str]
    threshold: int
    expires: datetime | None
    signed: bool

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= now()

    @property
    def due(self) -> bool:
        return self.expires is not None and self.expires - now() < _RENEW_WITHIN


def _metadata(repository: Repository, role: str) -> tuple[Root | Targets, Metadata[Any] | None]:
    if role in repository.root.signed.roles:
        return repository.root.signed, getattr(repository, role)
    return repository.targets.signed, repository.role(role)


def role_states(repository: Repository) -> list[RoleState]:
    states = []
    for role in [*OWN_ROLES, *map(role_of, repository.publishers())]:
        delegator, metadata = _metadata(repository, role)
        terms = delegator.get_delegated_role(role)
        expires = metadata.signed.expires if metadata else None
        signed = metadata is None or is_signed(delegator, role, metadata)
        states.append(RoleState(role, terms.keyids, terms.threshold, expires, signed))
    return states


def refresh(folder: Path, keys: Sequence[Path] = ()) -> list[RoleState]:
    """Sign a new timestamp, and renew what is due and has its keys at hand. Returns the rest."""
    with editing(folder) as repository:
        keyring = repository.keyring(keys)
        change, waiting = Change(repository, keyring), []
        for state in role_states(repository):
            if not state.due or not state.signed or state.role in ("snapshot", "timestamp"):
                continue
            delegator, metadata = _metadata(repository, state.role)
            assert metadata is not None
            if len(keyring.signers(state.keyids)) < state.threshold:
                waiting.append(state)
            elif state.role in ("targets", INDEX_ROLE):
                change.renew.add(state.role)
            else:
                renewed = successor(metadata.signed, state.role)
                add_signatures(renewed, state.role, keyring, delegator)
                if state.role == "root":
                    change.root = renewed
                else:
                    change.publishers[state.role] = renewed
        change.commit()
        return waiting


def require_unexpired(repository: Repository) -> datetime:
    """When the first of the signatures that every install needs will expire."""
    states = role_states(repository)[: len(OWN_ROLES)]
    expires, role = min((state.expires, state.role) for state in states if state.expires)
    if expires <= now():
        raise RimmError(
            f"{role} expired on {expires:%Y-%m-%d}, so no consumer can install",
            "Run this again with the offline keys, as --key FOLDER. If several people hold the "
            "root, renew it with `rimm registry rotate DIR root --threshold N --stage`.",
            ErrorKind.UNTRUSTED,
        )
    return expires


@dataclass(frozen=True)
class KeyEdits:
    """With nothing named, all of a role's keys are replaced by new ones."""

    remove: Sequence[str] = ()
    add: Sequence[Path] = ()
    threshold: int | None = None

    @property
    def replace_all(self) -> bool:
        return not (self.remove or self.add or self.threshold)

    def apply(self, delegator: Root | Targets, role: str, keyring: Keyring) -> None:
        terms = delegator.get_delegated_role(role)
        drops = self.remove or self.replace_all
        outgoing = pick_keys(terms.keyids, self.remove, role) if drops else []
        incoming = [public_key(path) for path in self.add]
        terms.threshold = self.threshold or terms.threshold
        count = len({*terms.keyids, *(key.keyid for key in incoming)} - set(outgoing))
        if not self.replace_all and terms.threshold > count:
            raise RimmError(
                f"{role} would need {terms.threshold} signatures from {count} keys",
                "Add a key with --add, or lower --threshold.",
            )
        for key in [keyring.generate(role) for _ in outgoing] if self.replace_all else incoming:
            delegator.add_key(key, role)
        for keyid in outgoing:
            delegator.revoke_key(keyid, role)


def _roles_meant(role: str, edits: KeyEdits, stage: bool) -> list[str]:
    if role == ONLINE and edits.replace_all:
        return [one for one in ONLINE_ROLES if not (stage and one == INDEX_ROLE)]
    if role not in OWN_ROLES or (stage and role == INDEX_ROLE):
        raise RimmError(
            f"{role} is not a role that can be {'staged' if stage else 'rotated'} in this way",
            f"The roles are {', '.join(OWN_ROLES)}; the root lists all but the last. `{ONLINE}` "
            "replaces all keys of the last three. For a publisher, use `delegate` and `revoke`.",
        )
    return [role]


def _waiting_root(repository: Repository) -> Root | None:
    """The staged root, unless a newer one has been published since."""
    if not (repository.folder / STAGED_ROOT).exists():
        return None
    staged = _read_staged(repository).signed
    return staged if staged.version > repository.root.signed.version else None


def rotate(
    folder: Path, role: str, edits: KeyEdits, keys: Sequence[Path] = (), stage: bool = False
) -> bool:
    """Change a role's keys. With `stage`, the new root waits for `cosign_root`.

    Returns whether the change joined others that were staged before.
    """
    roles = _roles_meant(role, edits, stage)
    with editing(folder) as repository:
        keyring, current = repository.keyring(keys), repository.root.signed
        change, waiting = Change(repository, keyring), _waiting_root(repository)
        if waiting and not stage and roles != [INDEX_ROLE]:
            raise RimmError(
                f"a new root waits in {folder / STAGED_ROOT}, and this would discard it",
                "Join it with --stage, finish with `rimm registry cosign`, or delete the file.",
                ErrorKind.EXISTS,
            )
        root, before = copy.deepcopy(waiting or current), set(keyring.folder.rglob("*.*"))
        root.version = current.version
        try:
            for one in roles:
                edits.apply(change.targets if one == INDEX_ROLE else root, one, keyring)
            if roles != [INDEX_ROLE]:
                change.root = successor(root, "root")
            # Anyone may have written a staged root, so only `cosign`, which shows it, signs that.
            if change.root and not waiting:
                add_signatures(change.root, "root", keyring, current, root)
            if stage and change.root:
                put(folder / STAGED_ROOT, change.root.to_bytes())
            else:
                change.commit()
        except RimmError:  # Refused before anything was written, so the new keys are of no use.
            for unused in set(keyring.folder.rglob("*.*")) - before:
                unused.unlink()
            raise
        return stage and waiting is not None


def _read_staged(repository: Repository) -> Metadata[Root]:
    path = repository.folder / STAGED_ROOT
    try:
        return parse_metadata(Root, path.read_bytes())
    except (RepositoryError, FileNotFoundError):
        raise RimmError(f"{path} is missing or damaged", _STAGE, ErrorKind.DAMAGED) from None


def staged_root(repository: Repository) -> Metadata[Root]:
    staged = _read_staged(repository)
    if staged.signed.version != repository.root.signed.version + 1:
        raise RimmError(
            f"{repository.folder / STAGED_ROOT} does not follow the current root", _STAGE
        )
    return staged


def describe_root_change(old: Root, new: Root) -> list[str]:
    lines = [f"expires {new.expires:%Y-%m-%d}"]
    for role, terms in new.roles.items():
        before = old.roles[role]
        lines += [f"{role}: adds key {k}" for k in terms.keyids if k not in before.keyids]
        lines += [f"{role}: removes key {k}" for k in before.keyids if k not in terms.keyids]
        if terms.threshold != before.threshold:
            lines.append(f"{role}: threshold {before.threshold} becomes {terms.threshold}")
    lines += [f"ALTERS key {k}" for k, key in new.keys.items() if old.keys.get(k, key) != key]
    if new.unrecognized_fields != old.unrecognized_fields:
        lines.append(f"settings become {new.unrecognized_fields}")
    return lines


def cosign_root(folder: Path, agreed: Root, keys: Sequence[Path] = ()) -> bool:
    """Sign the staged root, if it is still `agreed`, and publish it once that is possible."""
    with editing(folder) as repository:
        staged, keyring = staged_root(repository), repository.keyring(keys)
        if staged.signed != agreed:
            raise RimmError(
                "the staged root changed while you were reading it", "Look again.", ErrorKind.BUSY
            )
        roots = (repository.root.signed, staged.signed)
        add_signatures(staged, "root", keyring, *roots)
        put(folder / STAGED_ROOT, staged.to_bytes())
        if not all(is_signed(root, "root", staged) for root in roots):
            return False
        if not _holds_online_keys(keyring, staged.signed):
            return False
        change = Change(repository, keyring)
        change.root = staged
        change.commit()
        (folder / STAGED_ROOT).unlink()
        return True


def _holds_online_keys(keyring: Keyring, root: Root) -> bool:
    online = (root.roles["snapshot"], root.roles["timestamp"])
    return all(len(keyring.signers(role.keyids)) >= role.threshold for role in online)

"""The withdrawals and revocations that this user has heard of. They hold with no network.

They are kept in the state folder, one file a registry, so they hold in every project and outlive
the cache. A withdrawal is for good. A revocation ends when the publisher's packs verify again.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from rimm_compiler import inputs
from rimm_compiler.paths import locked_folder, state_dir, write_atomically
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.lock import Locked, Source
from rimm_registry.models import Document, reading, release_key


class Refused(RimmError):
    """One pack must not be used. The rest of its registry is not in question."""

    def __init__(self, status: Literal["withdrawn", "revoked"], cause: str, cure: str) -> None:
        super().__init__(cause, cure, ErrorKind.UNTRUSTED)
        self.status = status


def withdrawn(name: str, version: str, reason: str) -> Refused:
    cause = f"{name} {version} has been withdrawn by its registry: {reason}"
    cure = f"Run `rimm update {name}` or `rimm remove {name}`, and compile your Bundles again."
    return Refused("withdrawn", cause, cure)


def revoked(name: str, publisher: str) -> Refused:
    return Refused(
        "revoked",
        f"{name} is signed by a key of {publisher} that has been revoked, "
        "or by too few of their keys",
        f"Do not use it until {publisher} has signed it again with a new key. "
        "`rimm install --locked` finds out whether they have.",
    )


def _folder() -> Path:
    return state_dir() / "refusals"


class Refusals(Document):
    version: int = 0
    """That of the newest targets metadata that was heard. An older one lifts nothing."""
    withdrawn: dict[str, str] = Field(default_factory=dict)
    revoked: tuple[str, ...] = ()
    owners: dict[str, str] = Field(default_factory=dict)
    """The present publisher of each name that has changed hands."""

    @classmethod
    def read(cls, registry_id: str) -> Self:
        if not (path := _folder() / f"{registry_id}.json").exists():
            return cls()
        cure = "Delete it, and run `rimm audit` to learn again what it held."
        with reading(str(path), cure, ErrorKind.DAMAGED):
            return cls.model_validate_json(path.read_bytes())

    @classmethod
    def of(cls, source: Source) -> Self:
        inputs.note_tree(_folder())
        if not _folder().exists():
            return cls()
        from rimm_registry.roots import Anchor  # Slow to import, and most users have heard none.

        return cls.read(Anchor.parse(source.root.encode(), "a root in rimm.lock").id)

    @classmethod
    def change(cls, registry_id: str, edit: Callable[[Self], Self]) -> None:
        old = cls.read(registry_id)
        new = edit(old)
        if new != old and any(x.withdrawn or x.revoked for x in (old, new)):
            _folder().mkdir(parents=True, exist_ok=True)
            with locked_folder(_folder()):
                content = edit(cls.read(registry_id)).to_bytes()
                write_atomically(_folder() / f"{registry_id}.json", content)

    def of_release(self, name: str, version: str) -> Refused | None:
        reason = self.withdrawn.get(release_key(name, version))
        return None if reason is None else withdrawn(name, version, reason)

    def of_locked(self, name: str, pack: Locked) -> Refused | None:
        publisher = self.owners.get(name, pack.publisher)
        by_key = revoked(name, publisher) if publisher in self.revoked else None
        return self.of_release(name, pack.version) or by_key

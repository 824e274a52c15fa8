"""A registry's root metadata, and the names of its roles."""

import hashlib
import re
from dataclasses import dataclass
from typing import Literal, TypeVar

from pydantic import Field
from tuf.api.exceptions import RepositoryError
from tuf.api.metadata import Metadata, Root, Snapshot, Targets, Timestamp

from rimm_dsl.errors import RimmError
from rimm_dsl.text import bytes_without_mark
from rimm_registry.models import Name, Record, history_path, reading

S = TypeVar("S", Root, Timestamp, Snapshot, Targets)
INDEX_ROLE = "index"
SETTINGS = "x-rimm"
REVOKED_KEYS = "x-rimm-revoked-keys"
NAMES = "x-rimm-names"
"""In a publisher's role: the patterns as the operator wrote them, if its paths spell them out."""
_PUBLISHER = "publisher-"


class Settings(Record):
    """What the root says about the registry besides its keys."""

    format: Literal[1] = 1
    name: Name
    timestamp_days: int = Field(ge=1, le=365)


def parse_metadata(kind: type[S], data: bytes) -> Metadata[S]:
    """Metadata of this kind, whose signatures can be checked. Raises `RepositoryError`."""
    metadata: Metadata[S] = Metadata.from_bytes(bytes_without_mark(data))
    # Some JSON, such as a fraction, has no canonical form, and `signed_bytes` refuses it.
    if metadata.signed.type != kind.type or not metadata.signed_bytes:
        raise RepositoryError(f"it is {metadata.signed.type} metadata, not {kind.type}")
    return metadata


def settings_of(root: Root) -> Settings:
    with reading("the registry's root", "Use the root.json that `rimm registry init` wrote."):
        return Settings.model_validate(root.unrecognized_fields.get(SETTINGS, {}))


@dataclass(frozen=True)
class Anchor:
    """The root from which trust in a registry starts."""

    metadata: Metadata[Root]

    @classmethod
    def parse(cls, data: bytes, what: str) -> "Anchor":
        try:
            metadata = parse_metadata(Root, data)
            metadata.signed.verify_delegate("root", metadata.signed_bytes, metadata.signatures)
        except RepositoryError as error:
            raise RimmError(
                f"{what} is not a valid registry root: {error}",
                "Ask the registry's operator for its root.json.",
            ) from None
        settings_of(metadata.signed)
        return cls(metadata)

    @property
    def id(self) -> str:
        """A fingerprint that does not depend on how the file was saved."""
        return hashlib.sha256(self.metadata.signed_bytes).hexdigest()[:32]

    @property
    def name(self) -> str:
        return settings_of(self.metadata.signed).name


def role_of(publisher: str) -> str:
    return _PUBLISHER + publisher


def publisher_in(file: str) -> str | None:
    """The publisher whose metadata has this file name, such as `3.publisher-acme.json`."""
    found = re.fullmatch(rf"(?:\d+\.)?{_PUBLISHER}(.+)\.json", file)
    return found[1] if found else None


def publishers_of(targets: Targets) -> dict[str, list[str]]:
    """Each publisher's name patterns, in the order in which they are tried."""
    roles = (targets.delegations.roles or {}) if targets.delegations else {}
    return {
        name.removeprefix(_PUBLISHER): role.unrecognized_fields.get(NAMES)
        or [path.split("/")[1] for path in role.paths or []]
        for name, role in roles.items()
        if name.startswith(_PUBLISHER)
    }


def owner_of(targets: Targets, name: str) -> str | None:
    """The one publisher whose signature counts for `name`: every delegation is terminating."""
    roles = (
        targets.delegations.get_roles_for_target(history_path(name)) if targets.delegations else ()
    )
    return next((role.removeprefix(_PUBLISHER) for role, _ in roles), None)


def keyless_publishers(targets: Targets) -> set[str]:
    """Those who have too few keys left to sign anything."""
    roles = {name: targets.get_delegated_role(role_of(name)) for name in publishers_of(targets)}
    return {name for name, role in roles.items() if len(role.keyids) < role.threshold}

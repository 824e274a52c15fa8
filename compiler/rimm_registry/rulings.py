"""What a registry's operator has ruled about packs. The offline targets key signs it."""

from typing import Self

from pydantic import Field
from tuf.api.metadata import Targets

from rimm_dsl.errors import ErrorKind
from rimm_registry.archive import MAX_ARCHIVE_BYTES
from rimm_registry.models import Digest, Document, History, Name, Record, reading

_MEMBER = "x-rimm-rulings"


class Transfer(Record):
    """A name that has changed hands, and the digest of its list of releases at that time.

    That list counts until the new publisher signs one, so the pack installs throughout.
    """

    publisher: Name
    count: int
    sha256: Digest
    length: int = Field(ge=0, le=MAX_ARCHIVE_BYTES)

    def supersedes(self, listed: History | None) -> bool:
        """A publisher who gets a name back may still list it as it was when they lost it."""
        return listed is None or listed.transfers < self.count


class Rulings(Document):
    withdrawn: dict[str, str] = Field(default_factory=dict)
    """The reason for each withdrawal, by `release_key`."""
    transfers: dict[Name, Transfer] = Field(default_factory=dict)

    @classmethod
    def of(cls, targets: Targets) -> Self:
        with reading("the registry's rulings", "Tell its operator.", ErrorKind.DAMAGED):
            return cls.model_validate(targets.unrecognized_fields.get(_MEMBER, {}))

    def store_in(self, targets: Targets) -> None:
        targets.unrecognized_fields[_MEMBER] = self.model_dump(mode="json")

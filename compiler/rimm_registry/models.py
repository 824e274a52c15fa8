"""What a registry says about its packs. Names and digests are checked, as they become paths."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Literal, Self

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_version
from packaging.version import Version
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from rimm_compiler.pack.manifest import NAME_PATTERN, PackName, specifiers
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.archive import MAX_ARCHIVE_BYTES, SUFFIX

INDEX_PATH = "index/search.json"


def check_name(name: str, what: str = "pack") -> str:
    if len(name) > 64 or not re.fullmatch(NAME_PATTERN, name):
        raise RimmError(
            f"{name!r} is not a valid {what} name",
            "Use up to 64 lower-case letters, digits and single hyphens, starting with a letter.",
        )
    return name


def parse_range(text: str) -> SpecifierSet:
    try:
        return specifiers(text)
    except InvalidSpecifier:
        raise RimmError(
            f"{text!r} is not a version range", "Write it as 1.2.0, '>=1,<2' or '~=1.2'."
        ) from None


def split_request(text: str) -> tuple[str, str]:
    """`name`, `name@1.2`, `name@1.2.0` or `name>=1,<2`, as a name and a range."""
    name = re.split(r"[@<>=!~\s]", text, maxsplit=1)[0]
    versions = text[len(name) :].strip().removeprefix("@")
    exact = re.fullmatch(r"\d+\.\d+\.\d[\w.+]*", versions)
    return check_name(name), str(parse_range(f"=={versions}" if exact else versions))


def _version(text: str) -> str:
    Version(text)
    return text


Name = PackName
Digest = Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]
VersionText = Annotated[str, Field(pattern=r"^[0-9][\w.+-]{0,63}$"), AfterValidator(_version)]
Kind = Literal["pack", "plugin"]
Status = Literal["", "deprecated", "yanked", "withdrawn"]


@contextmanager
def reading(what: str, cure: str, kind: ErrorKind = ErrorKind.INVALID) -> Iterator[None]:
    """Turn the failure of a model into a message."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("format",) and isinstance(first["input"], int):
            raise RimmError(
                f"{what} has a format that this rimm does not know",
                "Upgrade rimmkit.",
                ErrorKind.UNSUPPORTED,
            ) from None
        place = ".".join(map(str, first["loc"]))
        raise RimmError(f"{what} is not valid: {place}: {first['msg']}", cure, kind) from None


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Document(Record):
    format: Literal[1] = 1

    @classmethod
    def parse(cls, data: bytes, what: str) -> Self:
        with reading(what, "Tell the registry's operator.", ErrorKind.DAMAGED):
            return cls.model_validate_json(data)

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()


class Summary(Record):
    """What an archive's own manifest says."""

    version: VersionText
    description: str = ""
    license: str = ""
    keywords: tuple[str, ...] = ()
    maturity: Literal["experimental", "stable"] = "experimental"
    kernels: tuple[str, ...] = ()
    dependencies: dict[Name, str] = {}


class Release(Summary):
    """One published version. Only `yanked` ever changes."""

    sha256: Digest
    length: int = Field(ge=0, le=MAX_ARCHIVE_BYTES)
    content: Digest
    published: str
    yanked: str | None = None
    withdrawn: str | None = Field(None, exclude=True)
    """Why the operator has withdrawn it. It is signed elsewhere, and `History.marked` sets it."""

    @property
    def flaw(self) -> str:
        """Why it is not offered, if it is not."""
        if self.withdrawn is not None:
            return f"withdrawn: {self.withdrawn}"
        return "" if self.yanked is None else f"yanked: {self.yanked}"


def release_key(name: str, version: str) -> str:
    """The same for every spelling of a version."""
    return f"{name}@{canonicalize_version(version)}"


def history_path(name: str) -> str:
    return f"packs/{name}/releases.json"


def archive_path(name: str, version: str) -> str:
    return f"packs/{name}/{version}{SUFFIX}"


class History(Document):
    """Every release of one name. The publisher signs its digest, and so each archive's."""

    name: Name
    kind: Kind
    publisher: Name
    deprecated: str | None = None
    releases: tuple[Release, ...] = Field(min_length=1)
    transfers: int = 0
    """How often the name has changed hands."""

    def marked(self, withdrawn: Mapping[str, str]) -> Self:
        """With the reasons of the operator, which `withdrawn` holds by `release_key`."""
        releases = tuple(
            release.model_copy(
                update={"withdrawn": withdrawn.get(release_key(self.name, release.version))}
            )
            for release in self.releases
        )
        return self.model_copy(update={"releases": releases})

    def require(self, version: str) -> Release:
        if not (found := self.find(version)):
            cure = f"It has: {', '.join(release.version for release in self.newest_first())}."
            raise RimmError(f"{self.name} has no version {version}", cure, ErrorKind.NOT_FOUND)
        return found

    def newest_first(self) -> list[Release]:
        return sorted(self.releases, key=lambda release: Version(release.version), reverse=True)

    def current(self) -> Release:
        """The release to show: the newest final one that is offered, if there is one."""
        return min(
            self.newest_first(),
            key=lambda r: (r.withdrawn is not None, bool(r.flaw), Version(r.version).is_prerelease),
        )

    def status_of(self, release: Release) -> Status:
        if release.flaw:
            return "yanked" if release.withdrawn is None else "withdrawn"
        return "" if self.deprecated is None else "deprecated"

    def find(self, version: str) -> Release | None:
        wanted = canonicalize_version(version)
        return next((r for r in self.releases if canonicalize_version(r.version) == wanted), None)


class Entry(Record):
    """A line of the search index. It helps to find a pack; installing never relies on it."""

    name: Name
    kind: Kind
    publisher: Name
    version: str
    description: str
    keywords: tuple[str, ...]
    maturity: str
    status: Status
    tested: dict[str, tuple[str, ...]]
    """For each version, the kernels on which the registry saw its tests pass."""
    terms: tuple[str, ...] | None = None
    """Its tags, the names of its Checks and triggers, and its kernel symbols, if they are known."""

    @classmethod
    def of(
        cls, history: History, tested: dict[str, tuple[str, ...]], terms: tuple[str, ...] | None
    ) -> Self:
        release = history.current()
        return cls(
            name=history.name,
            kind=history.kind,
            publisher=history.publisher,
            version=release.version,
            description=release.description,
            keywords=release.keywords,
            maturity=release.maturity,
            status=history.status_of(release),
            tested=tested,
            terms=terms,
        )


class Index(Document):
    entries: dict[str, Entry] = {}
    revoked: frozenset[str] = frozenset()
    """Publishers whose packs carry no trusted signature at present."""

    def listed(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.publisher not in self.revoked]

    def search(self, words: list[str]) -> list[Entry]:
        """The entries that mention every word, those with it in their name first."""
        words = " ".join(words).casefold().split()

        def matches(entry: Entry) -> bool:
            said = (entry.name, entry.publisher, entry.description, *entry.keywords)
            text = " ".join((*said, *(entry.terms or ()))).casefold()
            return all(word in text for word in words)

        return sorted(
            filter(matches, self.listed()),
            key=lambda e: (words != [e.name], -sum(w in e.name for w in words), e.status, e.name),
        )

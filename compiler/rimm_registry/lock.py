"""`rimm.lock`: a project's registries, what it asked for, and exactly what it got.

It is the project's only state, so replacing it is the one step that commits a change.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from rimm_compiler import inputs
from rimm_compiler.paths import write_atomically
from rimm_compiler.toml_text import read_toml
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.models import Digest, Kind, Name, Record, VersionText, reading

LOCK_FILE = "rimm.lock"
PACKS_FOLDER = "rimm_packs"
_CURE = "Restore it from version control, or delete it and add the packs again."


class Source(Record):
    """A registry, as a project knows it."""

    location: str
    seen: int = 0
    """The registry's snapshot version. Even a machine with no cache refuses an older one."""
    root: str


class Want(Record):
    registry: str
    range: str = ""
    kind: Kind = "pack"


class Locked(Record):
    version: VersionText
    kind: Kind
    registry: str
    publisher: str
    sha256: Digest
    content: Digest
    dependencies: tuple[str, ...] = ()


class Lock(Record):
    format: Literal[1] = 1
    wanted: dict[Name, Want] = Field(default_factory=dict)
    packs: dict[Name, Locked] = Field(default_factory=dict)
    registries: dict[str, Source] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _registries_are_known(self) -> Self:
        used = [w.registry for w in self.wanted.values()] + [
            p.registry for p in self.packs.values()
        ]
        if unknown := set(used) - set(self.registries):
            raise ValueError(f"there is no [registries.{min(unknown)}]")
        return self

    def needed_by(self, names: Iterable[str]) -> dict[str, Locked]:
        """These packs, and all that they depend on."""
        needed, waiting = dict[str, Locked](), list(names)
        while waiting:
            if (name := waiting.pop()) in self.packs and name not in needed:
                needed[name] = self.packs[name]
                waiting += needed[name].dependencies
        return needed

    def folder(self, project: Path, name: str) -> Path:
        return project / PACKS_FOLDER / f"{name}@{self.packs[name].version}"


def find_project(start: Path) -> Path | None:
    """The nearest folder, from `start` upwards, that has a lock file."""
    start = start.resolve()
    places = [folder / LOCK_FILE for folder in (start, *start.parents)]
    inputs.note(*places)
    return next((place.parent for place in places if place.is_file()), None)


def read_lock(project: Path) -> Lock:
    path = project / LOCK_FILE
    if not path.exists():
        return Lock()
    document = read_toml(path, _CURE, ErrorKind.DAMAGED)
    if "format" not in document:
        raise RimmError(f"{path} is empty or not a lock file", _CURE, ErrorKind.DAMAGED)
    with reading(str(path), _CURE, ErrorKind.DAMAGED):
        return Lock.model_validate(document)


def write_lock(project: Path, lock: Lock) -> None:
    import tomlkit  # Slow to import, and most commands only read.

    document = json.loads(lock.model_dump_json())
    for table in ("wanted", "packs", "registries"):
        document[table] = dict(sorted(document[table].items()))
    header = "# Written by rimm add, remove and update. Keep it in version control.\n"
    write_atomically(project / LOCK_FILE, (header + tomlkit.dumps(document)).encode())

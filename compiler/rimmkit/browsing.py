"""Looks into registries, and installs nothing."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rimm_registry.contents import open_release
from rimm_registry.indexing import dependencies, overview_of
from rimm_registry.models import Entry, History, Release, check_name
from rimm_registry.sources import Sources, browse
from rimmkit.basics import StrPath, path_of, words_of


@dataclass(frozen=True)
class Found:
    registry: str
    entry: Entry

    def to_json(self) -> dict[str, object]:
        return {"registry": self.registry, **self.entry.model_dump()}


@dataclass(frozen=True)
class PackInfo:
    registry: str
    history: History
    release: Release
    """The one that was asked for, or else the newest that is final and on offer."""
    tested: dict[str, tuple[str, ...]]
    """For each version, the kernels on which the registry saw its tests pass."""
    checks: dict[str, str]
    """Titles by name."""
    disclosure: str | None
    """What a plugin reads and reveals."""

    def to_json(self) -> dict[str, object]:
        withdrawn = {
            x.version: x.withdrawn for x in self.history.releases if x.withdrawn is not None
        }
        return self.history.model_dump() | {
            "version": self.release.version,
            "withdrawn": withdrawn,
            "registry": self.registry,
            "tested": self.tested,
            "checks": self.checks,
            "disclosure": self.disclosure,
        }


def _browse(
    project: StrPath, registry: StrPath | None, root: StrPath | None, offline: bool
) -> tuple[Sources, str | None]:
    location = None if registry is None else str(registry)
    return browse(Path(project).absolute(), location, path_of(root), offline)


def search(
    words: str | Iterable[str] = (),
    *,
    project: StrPath = ".",
    registry: StrPath | None = None,
    root: StrPath | None = None,
    stable: bool = False,
    offline: bool = False,
) -> list[Found]:
    """The packs that mention every word in their manifest, tags, Checks or kernel symbols."""
    (sources, chosen), words = _browse(project, registry, root, offline), words_of(words)
    return [
        Found(alias, entry)
        for alias in sources.among(chosen)
        for entry in sources[alias].index().search(words)
        if entry.maturity == "stable" or not stable
    ]


def info(
    request: str,
    *,
    project: StrPath = ".",
    registry: StrPath | None = None,
    root: StrPath | None = None,
    offline: bool = False,
) -> PackInfo:
    """A pack's publisher, versions and Checks, verified. Ask for `name` or `name@1.2.0`."""
    name, _, version = request.partition("@")
    sources, chosen = _browse(project, registry, root, offline)
    alias, history = sources.find(check_name(name), chosen)
    release = history.require(version) if version else history.current()
    entry = sources[alias].index().entries.get(name)
    contents = open_release(history, release, sources[alias].archive(name, release))
    overview = overview_of(contents, dependencies(sources[alias], contents))
    checks = {check.name: check.about["title"] for check in overview.checks}
    disclosure = contents.disclosure() if history.kind == "plugin" else None
    return PackInfo(alias, history, release, entry.tested if entry else {}, checks, disclosure)

"""A registry's folder as its consumers see it, now or once a submission is accepted."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from packaging.version import Version

from rimm_compiler.plugins import load_catalog
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.contents import Contents, identify, open_release, shipped_version
from rimm_registry.diffing import Difference, compare
from rimm_registry.installed import locked_pack
from rimm_registry.lock import Want
from rimm_registry.models import History, Release, parse_range
from rimm_registry.repository import Repository
from rimm_registry.resolver import resolve
from rimm_registry.sides import catalog_among, side_of
from rimm_registry.submission import Submission


def predecessor(history: History, version: str) -> Release | None:
    """The release that users of `version` come from: a final one on offer, if there is one."""
    earlier = [r for r in history.newest_first() if Version(r.version) < Version(version)]
    return min(
        earlier, key=lambda r: (bool(r.flaw), Version(r.version).is_prerelease), default=None
    )


@dataclass(frozen=True)
class Prospect:
    repository: Repository
    submission: Submission | None = None

    def history(self, name: str) -> History | None:
        if self.submission:
            return self.submission.history(self.repository, name)
        return self.repository.history(name)

    def open(self, history: History, release: Release) -> Contents:
        published = self.repository.history(history.name)
        is_published = published and published.find(release.version)
        store = self.repository if is_published or not self.submission else self.submission
        return open_release(history, release, store.archive(history.name, release))

    def dependencies_of(self, contents: Contents, local: bool = False) -> dict[str, Contents]:
        """What a consumer would get with `contents`.

        With `local`, the author's locked packs stand in for those that live in another registry.
        """
        here, found = self.repository.anchor.name, dict[str, Contents]()

        def elsewhere(name: str) -> str | None:
            pack = locked_pack(name, contents.folder) if local else None
            if pack and name not in found:
                found[name] = identify(pack.files, pack.folder)
                for dependency in found[name].summary.dependencies:
                    elsewhere(dependency)
            return pack.version if pack else shipped_version(name)

        wanted = {contents.name: Want(registry=here, range=f"==={contents.summary.version}")}
        for name, chosen in resolve(wanted, {here: self}, {}, elsewhere, "a consumer").items():
            assert chosen.history and chosen.release
            found[name] = self.open(chosen.history, chosen.release)
        return found

    def _plugins_called(self, call: str, versions: str) -> Iterator[Contents]:
        """A pack may name a plugin with its namespace, or without."""
        ending = "-" + call.replace(".", "-").replace("_", "-")
        submitted = self.submission.metadata.signed.targets if self.submission else ()
        names = {*self.repository.index().entries, *(path.split("/")[1] for path in submitted)}
        for history in (self.history(x) for x in sorted(names) if f"-{x}".endswith(ending)):
            for release in history.newest_first() if history and history.kind == "plugin" else ():
                fits = parse_range(versions).contains(release.version, prereleases=True)
                if history and fits and not release.flaw:
                    plugin = self.open(history, release)
                    if call in catalog_among({plugin.name: plugin}).calls():
                        yield plugin

    def plugins_of(self, contents: Contents) -> dict[str, Contents]:
        """The plugins that a pack requires, which consumers must be able to get here too."""
        manifest, found = contents.pack().manifest if contents.kind == "pack" else None, {}
        for name, versions in manifest.requires.plugins.items() if manifest else ():
            if (call := name.replace("/", ".")) in load_catalog().calls():
                continue
            if not (plugin := next(self._plugins_called(call, versions), None)):
                cause = (
                    f"{contents.name} needs the plugin {name} {versions}, which the registry lacks"
                )
                raise RimmError(cause, "Publish the plugin's folder first.", ErrorKind.NOT_FOUND)
            found[plugin.name] = plugin
        return found

    def changes(
        self, history: History, new: Contents, available: Mapping[str, Contents] | None = None
    ) -> list[Difference]:
        """How a release differs from its predecessor, both with the imports of today."""
        if available is None:
            available = {}
            with suppress(RimmError):  # What it imports then counts by name.
                available = self.dependencies_of(new) | self.plugins_of(new)
        previous = predecessor(history, new.summary.version)
        old, older = self.open(history, previous) if previous else None, available
        if old and old.summary.dependencies != new.summary.dependencies:
            with suppress(RimmError):
                older = {**available, **self.dependencies_of(old)}
        return compare(side_of(old, older), side_of(new, available))

    def dependents(self, name: str, version: str) -> Iterator[Contents]:
        """The packs whose current release would take this version of `name`."""
        for entry in self.repository.index().listed():
            if (history := self.history(entry.name)) and not (release := history.current()).flaw:
                needed = release.dependencies.get(name)
                if needed is not None and parse_range(needed).contains(version, prereleases=True):
                    yield self.open(history, release)

"""`diff`: what differs between two releases of a pack."""

from dataclasses import dataclass
from pathlib import Path

from rimm_compiler.api import find_pack
from rimm_compiler.plugins import load_catalog
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry import archive
from rimm_registry.contents import open_release, read_contents, shipped_version
from rimm_registry.diffing import Difference, Side, compare
from rimm_registry.lock import Want, find_project, read_lock
from rimm_registry.models import check_name
from rimm_registry.resolver import resolve
from rimm_registry.sides import catalog_among, resolver_among
from rimm_registry.sources import browse
from rimmkit.basics import SILENT, Kernels, Listener, Paths, StrPath, path_of
from rimmkit.kernels import kernels_of
from rimmkit.locked import plugin_folders, resolver

__all__ = ["Difference"]


@dataclass(frozen=True)
class Compared:
    name: str
    old: str | None
    """A version. None for a pack that comes or goes."""
    new: str | None
    differences: list[Difference]

    def to_json(self) -> dict[str, object]:
        versions = {"name": self.name, "old": self.old, "new": self.new}
        return versions | {"differences": [one.to_json() for one in self.differences]}


@dataclass(frozen=True)
class _Finder:
    registry: StrPath | None
    root: StrPath | None
    offline: bool
    plugins: list[Path]

    def side(self, given: StrPath) -> Side:
        if not (path := Path(given)).exists() and "@" in str(given):
            return self.published(*str(given).split("@", 1))
        near = resolver([given])
        pack = (
            read_contents(path).pack() if path.suffix == archive.SUFFIX else find_pack(given, near)
        )
        if pack.diagnostics:
            raise RimmError(f"{given} cannot be read:\n{pack.diagnostics[0]}".rstrip())
        return Side(pack, near, load_catalog(self.plugins))

    def published(self, name: str, version: str = "") -> Side:
        """With what it would be installed with today, even if it is no longer on offer."""
        location = None if self.registry is None else str(self.registry)
        sources, chosen = browse(Path.cwd(), location, path_of(self.root), self.offline)
        locked = read_lock(find_project(Path.cwd()) or Path.cwd()).packs.get(name)
        alias, history = sources.find(
            check_name(name), chosen or (locked.registry if locked else None)
        )
        if history.kind != "pack":
            cause = f"{name} is a plugin, which has no Checks"
            raise RimmError(cause, "Compare its source.", ErrorKind.UNSUPPORTED)
        client, release = sources[alias], history.require(version) if version else history.current()
        wanted = {
            other: Want(registry=alias, range=versions)
            for other, versions in release.dependencies.items()
            if client.history(other)
        }
        available = {
            other: open_release(x.history, x.release, client.archive(other, x.release))
            for other, x in resolve(wanted, sources, {}, shipped_version).items()
            if x.history and x.release
        }
        here, there = resolver(), resolver_among(available)
        return Side(
            open_release(history, release, client.archive(name, release)).pack(),
            lambda other: (there if other in available else here)(other),
            catalog_among(available, self.plugins),
        )


def diff(
    old: StrPath,
    new: StrPath | None = None,
    *,
    registry: StrPath | None = None,
    root: StrPath | None = None,
    kernels: Kernels = None,
    plugins: Paths = None,
    offline: bool = False,
    listener: Listener = SILENT,
) -> Compared:
    """Compare two packs, each a path, a locked or shipped name, or `name@version` in a registry.

    With one, a published version is compared with the pack at hand, and else that pack with the
    registry's newest.
    """
    finder = _Finder(registry, root, offline, plugin_folders(plugins))
    before = finder.side(old)
    if new is not None:
        after = finder.side(new)
    elif Path(old).exists():
        before, after = finder.published(before.pack.name), before
    elif "@" in str(old):
        before, after = finder.side(before.pack.name), before
    else:
        after = finder.published(before.pack.name)
    found = compare(before, after, [kernel.load() for kernel in kernels_of(kernels, listener)])
    return Compared(after.pack.name, before.pack.version, after.pack.version, found)

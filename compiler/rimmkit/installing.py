"""Changes the packs of a project, which is a folder with a `rimm.lock`.

`registry` is a folder, a URL or a name in the lock. `root` is the root.json of one that is new.
The packs must compile for each of `kernels`.
"""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from rimm_registry.lock import Locked
from rimm_registry.project import Outcome, Policy, Project, open_project
from rimmkit.basics import SILENT, Kernels, Listener, Paths, StrPath, path_of, words_of
from rimmkit.workbench import workbench


@dataclass(frozen=True)
class Installed:
    before: Mapping[str, Locked]
    packs: Mapping[str, Locked]
    """What the lock holds now, by name."""

    @property
    def changed(self) -> list[str]:
        names = sorted({*self.before, *self.packs})
        return [name for name in names if self.before.get(name) != self.packs.get(name)]

    def to_json(self) -> dict[str, object]:
        packs = {name: pack.model_dump() for name, pack in self.packs.items()}
        return {"packs": packs, "changed": self.changed}


def _installed(outcome: Outcome) -> Installed:
    return Installed(outcome.before, outcome.after)


def _opened(
    project: StrPath,
    listener: Listener,
    kernels: Kernels = None,
    plugins: Paths = None,
    allow_plugins: bool = False,
    offline: bool = False,
) -> AbstractContextManager[Project]:
    policy = Policy(workbench(kernels, plugins, listener), listener.note, allow_plugins, offline)
    return open_project(Path(project).absolute(), policy)


def _selected(project: Project, registry: StrPath | None, root: StrPath | None) -> str | None:
    return project.sources.select(None if registry is None else str(registry), path_of(root))


def add(
    requests: str | Iterable[str],
    *,
    project: StrPath = ".",
    registry: StrPath | None = None,
    root: StrPath | None = None,
    kernels: Kernels = None,
    plugins: Paths = None,
    allow_plugins: bool = False,
    offline: bool = False,
    listener: Listener = SILENT,
) -> Installed:
    """Verify, install and lock packs, each given as `name`, `name@1.2.0` or `name>=1,<2`."""
    with _opened(project, listener, kernels, plugins, allow_plugins, offline) as opened:
        return _installed(opened.add(words_of(requests), _selected(opened, registry, root)))


def install(
    *,
    project: StrPath = ".",
    locked: bool = False,
    registry: StrPath | None = None,
    root: StrPath | None = None,
    kernels: Kernels = None,
    plugins: Paths = None,
    allow_plugins: bool = False,
    offline: bool = False,
    listener: Listener = SILENT,
) -> Installed:
    """Install what the lock names. Unless `locked`, first add what pack.toml newly needs."""
    with _opened(project, listener, kernels, plugins, allow_plugins, offline) as opened:
        return _installed(opened.install(locked, _selected(opened, registry, root)))


def update(
    names: str | Iterable[str] = (),
    *,
    project: StrPath = ".",
    kernels: Kernels = None,
    plugins: Paths = None,
    allow_plugins: bool = False,
    offline: bool = False,
    listener: Listener = SILENT,
) -> Installed:
    """Move these packs, or all, to the newest versions that fit. If any fails, none moves."""
    with _opened(project, listener, kernels, plugins, allow_plugins, offline) as opened:
        return _installed(opened.update(words_of(names)))


def remove(
    names: str | Iterable[str], *, project: StrPath = ".", listener: Listener = SILENT
) -> Installed:
    """Remove packs, and the dependencies that nothing else needs."""
    with _opened(project, listener) as opened:
        return _installed(opened.remove(words_of(names)))

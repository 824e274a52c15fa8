"""Changes the packs of a project, which is a folder with a `rimm.lock`.

`registry` is a folder, a URL or a name in the lock. `root` is the root.json of one that is new.
The packs must compile for each of `kernels`.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from rimm_registry.diffing import Difference
from rimm_registry.lock import Locked
from rimm_registry.project import Outcome, Policy, Project, open_project
from rimmkit.basics import SILENT, Kernels, Listener, Paths, StrPath, path_of, paths_of, words_of
from rimmkit.site_file import load_site
from rimmkit.workbench import workbench


@dataclass(frozen=True)
class Installed:
    before: Mapping[str, Locked]
    packs: Mapping[str, Locked]
    """What the lock holds now, by name. After a dry run, what it would hold."""
    differences: Mapping[str, list[Difference]]
    """How each pack's Checks changed, if any pack left its locked version."""
    breaks: Sequence[str]
    """After a dry run, why the update would be refused."""

    @property
    def changed(self) -> list[str]:
        names = sorted({*self.before, *self.packs})
        return [name for name in names if self.before.get(name) != self.packs.get(name)]

    def to_json(self) -> dict[str, object]:
        packs = {name: pack.model_dump() for name, pack in self.packs.items()}
        differences = {
            name: [x.to_json() for x in found] for name, found in self.differences.items()
        }
        return {
            "packs": packs,
            "changed": self.changed,
            "differences": differences,
            "breaks": self.breaks,
        }


def _installed(outcome: Outcome) -> Installed:
    return Installed(outcome.before, outcome.after, outcome.differences, outcome.breaks)


def _opened(
    project: StrPath,
    listener: Listener,
    kernels: Kernels = None,
    plugins: Paths = None,
    allow_plugins: bool = False,
    offline: bool = False,
    dry_run: bool = False,
    configs: Paths = None,
) -> AbstractContextManager[Project]:
    bench = workbench(kernels, plugins, listener)
    policy = Policy(
        bench, listener.note, load_site, allow_plugins, offline, dry_run, paths_of(configs)
    )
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
    dry_run: bool = False,
    configs: Paths = None,
    kernels: Kernels = None,
    plugins: Paths = None,
    allow_plugins: bool = False,
    offline: bool = False,
    listener: Listener = SILENT,
) -> Installed:
    """Move these packs, or all, to the newest versions that fit. If any fails, none moves."""
    with _opened(
        project, listener, kernels, plugins, allow_plugins, offline, dry_run, configs
    ) as opened:
        return _installed(opened.update(words_of(names)))


def remove(
    names: str | Iterable[str], *, project: StrPath = ".", listener: Listener = SILENT
) -> Installed:
    """Remove packs, and the dependencies that nothing else needs."""
    with _opened(project, listener) as opened:
        return _installed(opened.remove(words_of(names)))

"""Adding, updating, removing and installing a project's packs.

Everything is verified and compiled in memory first. New folders are then put beside the old ones,
the lock file is replaced, and only then do the old folders go.
"""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rimm_compiler.paths import locked_folder
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry import archive
from rimm_registry.checking import Workbench
from rimm_registry.client import Unreachable, cached
from rimm_registry.contents import Contents, identify, open_release, shipped_version
from rimm_registry.installed import load_installed
from rimm_registry.lock import LOCK_FILE, PACKS_FOLDER, Lock, Locked, Want, read_lock, write_lock
from rimm_registry.models import History, Release, parse_range, split_request
from rimm_registry.own_pack import OwnPack, compatible_range
from rimm_registry.resolver import Candidate, resolve
from rimm_registry.sources import Sources


@dataclass(frozen=True)
class Policy:
    bench: Workbench
    notify: Callable[[str], None]
    allow_plugins: bool = False
    offline: bool = False


@dataclass(frozen=True)
class Outcome:
    before: Mapping[str, Locked]
    after: Mapping[str, Locked]


@contextmanager
def open_project(folder: Path, policy: Policy) -> Iterator["Project"]:
    with locked_folder(folder):
        yield Project(folder, policy)


class Project:
    def __init__(self, folder: Path, policy: Policy) -> None:
        self._folder = folder
        self._policy = policy
        self._lock = read_lock(folder)
        self._own = OwnPack.find(folder)
        self.sources = Sources(folder, self._lock, policy.offline)

    def add(self, requests: Sequence[str], registry: str | None) -> Outcome:
        added = {}
        for name, versions in map(split_request, requests):
            if self._own and name == self._own.name:
                raise RimmError(f"{name} is the pack in this folder", "Add it in another folder.")
            locked = self._lock.packs.get(name)
            alias, history = self.sources.find(
                name, registry or (locked.registry if locked else None)
            )
            if locked and locked.registry != alias:
                raise RimmError(
                    f"this project has {name} from {locked.registry}, not from {alias}",
                    f"They may be unrelated packs. To change over, first `rimm remove {name}`.",
                    ErrorKind.EXISTS,
                )
            added[name] = Want(registry=alias, range=versions, kind=history.kind)
        wanted = self._wanted(registry, without=list(added)) | added
        chosen = self._resolve(wanted, frozenset(added))
        declared = {}
        for name, want in added.items() if self._own else ():
            if want.kind == "pack":
                declared[name] = want.range or compatible_range(chosen[name].version)
                wanted[name] = want.model_copy(update={"range": declared[name]})
        outcome = self._apply(wanted, chosen)
        if self._own and declared:
            self._own.edit(declared)
        return outcome

    def update(self, names: Sequence[str]) -> Outcome:
        self._require_lock()
        self._require_known(names, self._lock.packs)
        wanted = self._wanted(None)
        return self._apply(wanted, self._resolve(wanted, frozenset(names or self._lock.packs)))

    def remove(self, names: Sequence[str]) -> Outcome:
        self._require_lock()
        lock = self._lock
        self._require_known(names, {**lock.packs, **(self._own.dependencies if self._own else {})})
        wanted = {name: want for name, want in lock.wanted.items() if name not in names}
        needed, waiting = dict[str, Locked](), list(wanted)
        while waiting:
            if (name := waiting.pop()) in lock.packs and name not in needed:
                needed[name] = lock.packs[name]
                waiting += needed[name].dependencies
        for name in set(names) & set(needed):
            users = ", ".join(user for user, pack in needed.items() if name in pack.dependencies)
            if name not in lock.wanted:
                raise RimmError(f"{name} is here because of {users}", "Remove that instead.")
            self._policy.notify(f"{name} stays installed, because of {users}")
        outcome = self._commit(lock.model_copy(update={"wanted": wanted, "packs": needed}), {})
        if self._own:
            self._own.edit(dict.fromkeys(names))
        return outcome

    def install(self, locked: bool, registry: str | None = None) -> Outcome:
        """Install what the lock file names, after bringing it up to date unless `locked`."""
        if locked or not self._own:
            self._require_lock()
        lock = self._lock
        asked = self._asked()
        stale = sorted(n for n in {*asked, *lock.wanted} if not self._is_locked(n, asked.get(n)))
        if stale and locked:
            raise RimmError(
                f"{LOCK_FILE} is out of date for {', '.join(stale)}",
                "Run `rimm install` without --locked, and commit the result.",
            )
        if stale:
            wanted = self._wanted(registry)
            return self._apply(wanted, self._resolve(wanted, frozenset()))
        contents = {name: self._fetch_locked(name) for name in lock.packs}
        return self._commit(lock, contents)

    def _require_lock(self) -> None:
        if not (self._folder / LOCK_FILE).exists():
            raise RimmError(
                f"there is no {LOCK_FILE} in {self._folder}",
                "Go to the project's folder, or start one with `rimm add`.",
                ErrorKind.NOT_FOUND,
            )

    def _require_known(self, names: Sequence[str], known: Mapping[str, object]) -> None:
        for name in names:
            if name not in known:
                raise RimmError(
                    f"this project has no pack {name}",
                    f"It has: {', '.join(known) or 'none'}.",
                    ErrorKind.NOT_FOUND,
                )

    def _asked(self) -> dict[str, str]:
        """Each name that the project wants, with its range. In a pack, pack.toml decides."""
        wanted = self._lock.wanted
        if not self._own:
            return {name: want.range for name, want in wanted.items()}
        asked = {name: want.range for name, want in wanted.items() if want.kind == "plugin"}
        for name, versions in self._own.dependencies.items():
            shipped = None if name in wanted else shipped_version(name)
            if not (shipped and shipped in parse_range(versions)):
                asked[name] = versions
        return asked

    def _is_locked(self, name: str, versions: str | None) -> bool:
        want, pack = self._lock.wanted.get(name), self._lock.packs.get(name)
        if versions is None or want is None or pack is None:
            return False
        return parse_range(versions).contains(pack.version, prereleases=True)

    def _wanted(self, registry: str | None, without: Sequence[str] = ()) -> dict[str, Want]:
        wanted = {}
        for name, versions in self._asked().items():
            if known := self._lock.wanted.get(name) or self._lock.packs.get(name):
                wanted[name] = Want(registry=known.registry, range=versions, kind=known.kind)
            elif name not in without:
                wanted[name] = Want(registry=self.sources.find(name, registry)[0], range=versions)
        return wanted

    def _resolve(self, wanted: Mapping[str, Want], free: frozenset[str]) -> dict[str, Candidate]:
        keep = {name: pack for name, pack in self._lock.packs.items() if name not in free}
        return resolve(wanted, self.sources, keep, shipped_version)

    def _fetch(self, alias: str, history: History, release: Release) -> Contents:
        name, locked = history.name, self._lock.packs.get(history.name)
        same = locked and (locked.registry, locked.version) == (alias, release.version)
        if locked and same and (locked.sha256, locked.content) != (release.sha256, release.content):
            raise RimmError(
                f"{name} {release.version} in {alias} differs from the one in {LOCK_FILE}",
                "A published version must never change. Tell the registry's operator.",
                ErrorKind.UNTRUSTED,
            )
        if locked and locked.kind != history.kind:
            raise RimmError(
                f"{name} was a {locked.kind}, and is now a {history.kind}",
                "Remove it.",
                ErrorKind.UNTRUSTED,
            )
        if release.yanked is not None:
            self._policy.notify(f"{name} {release.version} has been yanked: {release.yanked}")
        if history.deprecated is not None:
            self._policy.notify(f"{name} is deprecated: {history.deprecated}")
        if release.maturity != "stable" and not same:
            self._policy.notify(f"{name} {release.version} is {release.maturity}")
        return open_release(history, release, self.sources[alias].archive(name, release))

    def _fetch_locked(self, name: str) -> Contents:
        locked = self._lock.packs[name]
        if not self._policy.offline:
            try:
                history = self.sources[locked.registry].history(name)
            except Unreachable as error:
                if not cached(locked.sha256):
                    raise
                self._policy.notify(
                    f"{error.cause}\n{name} comes from the cache, unchecked for revocation"
                )
            else:
                release = history and history.find(locked.version)
                if not history or not release:
                    raise RimmError(
                        f"{locked.registry} no longer has {name} {locked.version}",
                        "A published version must never go away. Tell the registry's operator.",
                        ErrorKind.NOT_FOUND,
                    )
                return self._fetch(locked.registry, history, release)
        files = self._installed(self._lock, name)
        if files is None and (data := cached(locked.sha256)):
            files = archive.unpack(data)
        if files is None or archive.content_digest(files) != locked.content:
            raise RimmError(
                f"{name} {locked.version} is not in the cache",
                "Run this once without --offline.",
                ErrorKind.NOT_FOUND,
            )
        return identify(files, self._lock.folder(self._folder, name))

    def _installed(self, lock: Lock, name: str) -> archive.Files | None:
        with suppress(RimmError):
            return load_installed(self._folder, lock, name).files
        return None

    def _apply(self, wanted: dict[str, Want], chosen: Mapping[str, Candidate]) -> Outcome:
        contents, packs = {}, {}
        for name, candidate in chosen.items():
            history, release = candidate.history, candidate.release
            assert history and release
            contents[name] = self._fetch(candidate.registry, history, release)
            packs[name] = Locked(
                version=release.version,
                kind=history.kind,
                registry=candidate.registry,
                publisher=history.publisher,
                sha256=release.sha256,
                content=release.content,
                dependencies=tuple(sorted(release.dependencies)),
            )
        self._check_compiles(contents)
        lock = Lock(wanted=wanted, packs=packs, registries=self.sources.to_lock())
        return self._commit(lock, contents)

    def _check_compiles(self, contents: Mapping[str, Contents]) -> None:
        bench, cure = self._policy.bench, "Nothing was changed. Try another version."
        for pack in contents.values():
            bench.require_compiles(pack, contents, cure)
        if self._own:
            folder = self._lock.folder
            old = {
                name: identify(files, folder(self._folder, name))
                for name in self._lock.packs
                if (files := self._installed(self._lock, name))
            }
            try:
                own = self._own.contents()
                bench.require_compiles(own, old, cure)
            except RimmError:
                return  # It is being worked on, so a failure now would not be the update's fault.
            bench.require_compiles(own, contents, cure)

    def _commit(self, lock: Lock, contents: Mapping[str, Contents]) -> Outcome:
        missing = [name for name in contents if self._installed(lock, name) is None]
        plugins = [contents[name] for name in missing if contents[name].kind == "plugin"]
        for plugin in plugins:
            self._policy.notify(plugin.disclosure())
        if plugins and not self._policy.allow_plugins:
            raise RimmError(
                f"{plugins[0].name} is a plugin: code that would run in SMM, above the kernel",
                "If you accept what it reads and reveals, add --allow-plugins.",
                ErrorKind.DENIED,
            )
        store = self._folder / PACKS_FOLDER
        if store.is_symlink():
            raise RimmError(f"{store} is a link", "Delete it: rimm manages that folder itself.")
        for name in missing:
            draft, final = store / ".draft", lock.folder(self._folder, name)
            _delete(draft)
            archive.write_folder(draft, contents[name].files)
            _delete(final)
            draft.rename(final)
        if lock != self._lock:
            write_lock(self._folder, lock)
        kept = {lock.folder(self._folder, name) for name in lock.packs}
        for unused in {*store.glob("*@*"), store / ".draft"} - kept:
            _delete(unused)
        return Outcome(self._lock.packs, lock.packs)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

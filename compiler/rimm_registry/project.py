"""Adding, updating, removing and installing a project's packs.

Everything is verified and compiled in memory first. New folders are then put beside the old ones,
the lock file is replaced, and only then do the old folders go.
"""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from packaging.version import Version

from rimm_compiler.paths import locked_folder
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry import archive
from rimm_registry.checking import Workbench
from rimm_registry.consequences import Move
from rimm_registry.contents import Contents, shipped_version
from rimm_registry.daemon_configs import SiteReader, reliances_of
from rimm_registry.diffing import Difference
from rimm_registry.diffing.versions import understatement
from rimm_registry.installed import known_refusal
from rimm_registry.lock import LOCK_FILE, PACKS_FOLDER, Lock, Locked, Want, read_lock, write_lock
from rimm_registry.models import parse_range, split_request
from rimm_registry.obtaining import Offers, Supply, installed_files
from rimm_registry.own_pack import OwnPack, compatible_range
from rimm_registry.refusals import Refused
from rimm_registry.resolver import Candidate, resolve
from rimm_registry.sources import Sources


@dataclass(frozen=True)
class Policy:
    bench: Workbench
    notify: Callable[[str], None]
    read_site: SiteReader
    allow_plugins: bool = False
    offline: bool = False
    dry_run: bool = False
    configs: Sequence[Path] = ()
    """Daemon configs that must still load, besides those that lie in the project."""


@dataclass(frozen=True)
class Outcome:
    before: Mapping[str, Locked]
    after: Mapping[str, Locked]
    differences: Mapping[str, list[Difference]] = field(default_factory=dict)
    breaks: Sequence[str] = ()
    """Only a dry run has any."""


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
        self._supply = Supply(folder, self._lock, self.sources, policy.notify)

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
        chosen = self._resolve(wanted, added, added)
        declared = {}
        for name, want in added.items() if self._own else ():
            if want.kind == "pack":
                declared[name] = want.range or compatible_range(chosen[name].version)
                wanted[name] = want.model_copy(update={"range": declared[name]})
        outcome = self._apply(wanted, chosen, added)
        if self._own and declared:
            self._own.edit(declared)
        return outcome

    def update(self, names: Sequence[str]) -> Outcome:
        self._require_lock()
        self._require_known(names, self._lock.packs)
        wanted = self._wanted(None)
        return self._apply(wanted, self._resolve(wanted, names or self._lock.packs, names), names)

    def remove(self, names: Sequence[str]) -> Outcome:
        self._require_lock()
        lock = self._lock
        self._require_known(names, {**lock.packs, **(self._own.dependencies if self._own else {})})
        wanted = {name: want for name, want in lock.wanted.items() if name not in names}
        needed = lock.needed_by(wanted)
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
            return self._apply(wanted, self._resolve(wanted, ()))
        obtain = self._supply.unasked if self._policy.offline else self._supply.locked
        contents, refusals = {}, []
        for name in lock.packs:
            try:
                contents[name] = obtain(name)
            except Refused as refusal:
                refusals.append(refusal)
        outcome = self._commit(lock, contents)
        if refusals:
            causes = [refusal.cause for refusal in refusals]
            causes += [f"The other packs are installed: {', '.join(contents)}"] * bool(contents)
            raise Refused(refusals[0].status, "\n".join(causes), refusals[0].cure)
        return outcome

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

    def _resolve(
        self, wanted: Mapping[str, Want], free: Collection[str], asked: Collection[str] = ()
    ) -> dict[str, Candidate]:
        """A withdrawn pack with nowhere to go stays locked, unless the user `asked` for it."""
        lock = self._lock
        offers = {alias: Offers(client, alias, lock) for alias, client in self.sources.items()}
        keep = {name: pack for name, pack in lock.packs.items() if name not in free}
        spare = {}
        for name in set(free) & set(lock.packs) - set(asked):
            offers[lock.packs[name].registry].history(name)
            if known_refusal(lock, name):
                spare[name] = lock.packs[name]
        return resolve(wanted, offers, keep, shipped_version, spare=spare)

    def _apply(
        self, wanted: dict[str, Want], chosen: Mapping[str, Candidate], asked: Collection[str] = ()
    ) -> Outcome:
        contents, packs, refusals = {}, {}, {}
        for name, candidate in chosen.items():
            history, release = candidate.history, candidate.release
            assert history and release
            try:
                contents[name] = self._supply.chosen(candidate.registry, history, release)
            except Refused as refusal:
                refusals[name] = refusal
            packs[name] = Locked(
                version=release.version,
                kind=history.kind,
                registry=candidate.registry,
                publisher=history.publisher,
                sha256=release.sha256,
                content=release.content,
                dependencies=tuple(sorted(release.dependencies)),
            )
        lock = Lock(wanted=wanted, packs=packs, registries=self.sources.to_lock())
        policy = self._policy
        move = Move(self._present(), contents, self._held_up(lock, refusals, asked), policy.bench)
        reliances = partial(reliances_of, self._folder, policy.configs, policy.read_site)
        breaks = list(move.breaks(self._own, reliances))
        if breaks and not policy.dry_run:
            cure = "Nothing was changed. `rimm update --dry-run` shows what differs. Mend what it "
            cure += "would break, or hold a pack back with `rimm add NAME@VERSION`."
            raise RimmError("\n".join(breaks), cure)
        outcome = Outcome(self._lock.packs, packs, move.differences(), breaks)
        self._note_understatements(outcome)
        if not policy.dry_run:
            self._commit(lock, contents)
        return outcome

    def _note_understatements(self, outcome: Outcome) -> None:
        """Not every registry refuses them."""
        for name, differences in outcome.differences.items():
            old, new = outcome.before.get(name), outcome.after.get(name)
            is_upgrade = old and new and Version(old.version) < Version(new.version)
            if (
                old
                and new
                and is_upgrade
                and (why := understatement(old.version, new.version, differences))
            ):
                self._policy.notify(f"{name}: {why}")

    def _held_up(
        self, lock: Lock, refusals: Mapping[str, Refused], asked: Collection[str]
    ) -> set[str]:
        """The packs that are refused or need one that is. They may stay, and nothing more."""
        held = set()
        for name, pack in lock.packs.items():
            for refusal in (refusals[x] for x in lock.needed_by([name]) if x in refusals):
                old = self._lock.packs.get(name)
                if name in asked or not old or old.sha256 != pack.sha256:
                    raise refusal
                held.add(name)
        for refusal in refusals.values():
            self._policy.notify(f"{refusal.cause}\nIt stays in {LOCK_FILE}, and does not load.")
        return held

    def _present(self) -> dict[str, Contents]:
        """The locked packs whose files are at hand."""
        found = {}
        for name in self._lock.packs:
            with suppress(RimmError):
                found[name] = self._supply.at_hand(name)
        return found

    def _commit(self, lock: Lock, contents: Mapping[str, Contents]) -> Outcome:
        missing = [name for name in contents if installed_files(self._folder, lock, name) is None]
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

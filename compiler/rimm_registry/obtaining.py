"""Gets the files of the releases that a project has chosen or locked, from registry or cache."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry import archive
from rimm_registry.client import Client, Unreachable, cached
from rimm_registry.contents import Contents, identify, open_release
from rimm_registry.installed import known_refusal, load_installed
from rimm_registry.lock import LOCK_FILE, Lock, Locked
from rimm_registry.models import History, Release
from rimm_registry.refusals import Refused, withdrawn
from rimm_registry.sources import Sources


def locked_release(history: History | None, name: str, locked: Locked) -> Release:
    """What a registry says today of a locked release, which must be the same one."""
    if not (release := history and history.find(locked.version)):
        raise RimmError(
            f"{locked.registry} no longer has {name} {locked.version}",
            "A published version must never go away. Tell the registry's operator.",
            ErrorKind.NOT_FOUND,
        )
    if (locked.sha256, locked.content) != (release.sha256, release.content):
        raise RimmError(
            f"{name} {release.version} in {locked.registry} differs from the one in {LOCK_FILE}",
            "A published version must never change. Tell the registry's operator.",
            ErrorKind.UNTRUSTED,
        )
    return release


def installed_files(project: Path, lock: Lock, name: str) -> archive.Files | None:
    with suppress(RimmError):
        return load_installed(project, lock, name).files
    return None


@dataclass(frozen=True)
class Offers:
    """A registry for the resolver. A revoked pack that is locked offers just that version."""

    client: Client
    alias: str
    lock: Lock

    def history(self, name: str) -> History | None:
        try:
            return self.client.history(name)
        except Refused:
            if not (pack := self.lock.packs.get(name)) or pack.registry != self.alias:
                raise
        facts = pack.model_dump(include={"version", "sha256", "content"})
        needs = dict.fromkeys(pack.dependencies, "")
        release = Release(**facts, length=0, published="", dependencies=needs)
        return History(name=name, kind=pack.kind, publisher=pack.publisher, releases=(release,))


@dataclass
class Supply:
    project: Path
    lock: Lock
    sources: Sources
    notify: Callable[[str], None]
    _silent: dict[str, tuple[Unreachable, Client]] = field(default_factory=dict)

    def _remark(self, history: History, release: Release, is_new: bool) -> None:
        name, locked = history.name, self.lock.packs.get(history.name)
        if release.withdrawn is not None:
            raise withdrawn(name, release.version, release.withdrawn)
        if locked and locked.kind != history.kind:
            cause = f"{name} was a {locked.kind}, and is now a {history.kind}"
            raise RimmError(cause, "Remove it.", ErrorKind.UNTRUSTED)
        if locked and locked.publisher != history.publisher:
            self.notify(f"{name} has been handed from {locked.publisher} to {history.publisher}")
        if release.yanked is not None:
            self.notify(f"{name} {release.version} has been yanked: {release.yanked}")
        if history.deprecated is not None:
            self.notify(f"{name} is deprecated: {history.deprecated}")
        if release.maturity != "stable" and is_new:
            self.notify(f"{name} {release.version} is {release.maturity}")

    def chosen(self, alias: str, history: History, release: Release) -> Contents:
        """A release that the resolver chose. Raises `Refused` if it must not be used."""
        name, locked = history.name, self.lock.packs.get(history.name)
        current = self.sources[alias].history(name)
        same = locked and (locked.registry, locked.version) == (alias, release.version)
        if locked and same:
            locked_release(current, name, locked)
        self._remark(history, release, is_new=not same)
        return open_release(history, release, self.sources[alias].archive(name, release))

    def _history(self, alias: str, name: str) -> History | None:
        """From the registry, or if that does not answer, from its unexpired metadata."""
        if alias not in self._silent:
            try:
                return self.sources[alias].history(name)
            except Unreachable as error:
                self._silent[alias] = error, self.sources[alias].from_cache()
        silence, remembered = self._silent[alias]
        if refusal := known_refusal(self.lock, name):
            raise refusal
        try:
            history = remembered.history(name)
        except Refused:
            raise
        except RimmError:
            raise Unreachable(
                f"{silence.cause}\nthe cache has no unexpired word on {name} either",
                "Try again later. To install without knowing what was withdrawn, add --offline.",
            ) from None
        self.notify(f"{silence.cause}\n{name} comes from the cache, which has not expired yet")
        return history

    def locked(self, name: str) -> Contents:
        """A locked release, if its registry still stands by it."""
        locked = self.lock.packs[name]
        history = self._history(locked.registry, name)
        release = locked_release(history, name, locked)
        assert history
        self._remark(history, release, is_new=False)
        try:
            if locked.registry in self._silent:
                return self.at_hand(name)
            data = self.sources[locked.registry].archive(name, release)
        except Unreachable:
            if installed_files(self.project, self.lock, name) is None:
                raise
            return self.at_hand(name)
        return open_release(history, release, data)

    def unasked(self, name: str) -> Contents:
        """A locked release, unless it is known to be refused. The registry is not asked."""
        if refusal := known_refusal(self.lock, name):
            raise refusal
        return self.at_hand(name)

    def at_hand(self, name: str) -> Contents:
        """A locked release from the project's folder or the cache, whatever has become of it."""
        locked, files = self.lock.packs[name], installed_files(self.project, self.lock, name)
        if files is None and (data := cached(locked.sha256)):
            files = archive.unpack(data)
        if files is None or archive.content_digest(files) != locked.content:
            raise RimmError(
                f"{name} {locked.version} is not in the cache",
                "Run `rimm install --locked` once when the registry can be reached.",
                ErrorKind.NOT_FOUND,
            )
        return identify(files, self.lock.folder(self.project, name))

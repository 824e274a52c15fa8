"""A project's installed packs, checked against the lock file each time that they are loaded."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rimm_compiler import inputs
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.archive import content_digest, read_folder
from rimm_registry.lock import LOCK_FILE, Lock, find_project, read_lock
from rimm_registry.models import Kind
from rimm_registry.refusals import Refusals, Refused


@dataclass(frozen=True)
class LockedPack:
    name: str
    version: str
    folder: Path
    files: dict[str, bytes]
    """The bytes that were verified. Use these: the folder may have changed since."""


def known_refusal(lock: Lock, name: str) -> Refused | None:
    """Why a locked pack must not be used, as far as this user has heard."""
    pack = lock.packs[name]
    return Refusals.of(lock.registries[pack.registry]).of_locked(name, pack)


def require_not_withdrawn(releases: Iterable[tuple[str, str]], start: Path) -> None:
    """Refuse a name and version that a registry of the project around `start` has withdrawn."""
    project, releases = find_project(start), list(releases)
    for source in read_lock(project).registries.values() if project else ():
        heard = Refusals.of(source)
        for name, version in releases:
            if refusal := heard.of_release(name, version):
                raise refusal


def load_installed(project: Path, lock: Lock, name: str) -> LockedPack:
    """Its files as the lock has them, even if it is refused."""
    locked, folder = lock.packs[name], lock.folder(project, name)
    cure = f"Run `rimm install --locked` in {project}."
    inputs.note_tree(folder)
    if not folder.is_dir():
        raise RimmError(
            f"{name} {locked.version} is in {LOCK_FILE} but not installed",
            cure,
            ErrorKind.NOT_FOUND,
        )
    files = read_folder(folder)
    if content_digest(files) != locked.content:
        raise RimmError(
            f"{folder} has been altered: its files do not match the digest in {LOCK_FILE}",
            f"{cure} To keep your edits, first copy the folder and use the copy by its path.",
            ErrorKind.UNTRUSTED,
        )
    return LockedPack(name, locked.version, folder, files)


def locked_pack(name: str, start: Path | None = None, kind: Kind = "pack") -> LockedPack | None:
    """The pack `name` of the project around `start`, or None if no lock file there names it."""
    project = find_project(start or Path.cwd())
    if project is None:
        return None
    lock = read_lock(project)
    if name not in lock.packs or lock.packs[name].kind != kind:
        return None
    if refusal := known_refusal(lock, name):
        raise refusal
    return load_installed(project, lock, name)

"""A project's installed packs, checked against the lock file each time that they are loaded."""

from dataclasses import dataclass
from pathlib import Path

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.archive import content_digest, read_folder
from rimm_registry.lock import LOCK_FILE, Lock, find_project, read_lock
from rimm_registry.models import Kind


@dataclass(frozen=True)
class LockedPack:
    name: str
    version: str
    folder: Path
    files: dict[str, bytes]
    """The bytes that were verified. Use these: the folder may have changed since."""


def load_installed(project: Path, lock: Lock, name: str) -> LockedPack:
    locked, folder = lock.packs[name], lock.folder(project, name)
    cure = f"Run `rimm install --locked` in {project}."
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
    return load_installed(project, lock, name)

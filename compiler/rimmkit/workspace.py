"""Packs that are developed together: a folder of them, and dependencies that are given by path."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from rimm_compiler.pack import MANIFEST, Pack, PackManifest, load_pack
from rimm_compiler.pack.files import read_source
from rimm_compiler.pack.sources import INSTALLED, find_sources
from rimm_dsl.errors import ErrorKind, RimmError


def members(path: Path) -> list[Path]:
    """The packs in a folder that is none itself, and its lone files. Otherwise nothing."""
    if not path.is_dir() or (path / MANIFEST).exists():
        return []
    found: dict[Path, None] = {}
    for file in find_sources(path, nested=True).complete():
        homes = (path / inner for inner in file.relative_to(path).parents)
        found[next((home for home in homes if (home / MANIFEST).is_file()), file)] = None
    return list(found) if any(member.is_dir() for member in found) else []


def manifest_at(path: Path) -> PackManifest | None:
    """That of the pack in this folder or around this file, if it is sound."""
    file = (path if path.is_dir() else path.parent) / MANIFEST
    if not file.is_file():
        return None
    return Pack.from_files(file.parent, {MANIFEST: read_source(file)}).manifest


def _declared(folders: Iterable[Path]) -> Iterator[tuple[str, Path]]:
    waiting, seen = list(folders), set()
    while waiting:
        folder = waiting.pop()
        # An installed pack is a stranger's, and has no say over which of our files are read.
        if folder.resolve() not in seen and folder.resolve().parent.name != INSTALLED:
            seen.add(folder.resolve())
            manifest = manifest_at(folder) if folder.is_dir() else None
            for name, path in manifest.paths.items() if manifest else ():
                waiting.append(folder / path)
                yield name, folder / path


def pack_by_path(name: str, folders: Iterable[Path]) -> Pack | None:
    """The pack of this name, if those in `folders` depend on it by path, directly or not."""
    places = {path.resolve(): path for other, path in _declared(folders) if other == name}
    if len(places) > 1:
        cause = f"`{name}` is said to be in {' and in '.join(map(str, places.values()))}"
        raise RimmError(cause, f"Give it the same `path` in every {MANIFEST}.")
    for path in places.values():
        if not (path / MANIFEST).is_file() or (pack := load_pack(path)).name != name:
            cause, cure = (
                f"{path} does not hold the pack `{name}`",
                f"Mend its `path` in {MANIFEST}.",
            )
            raise RimmError(cause, cure, ErrorKind.NOT_FOUND)
        return pack
    return None

"""The dependencies that a manifest gives by path."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from rimm_compiler import inputs
from rimm_compiler.pack.files import Pack, load_pack, read_source
from rimm_compiler.pack.manifest import MANIFEST, PackManifest
from rimm_compiler.pack.sources import INSTALLED
from rimm_dsl.errors import ErrorKind, RimmError


def _manifest_at(folder: Path) -> PackManifest | None:
    """That of the pack in this folder, if it is sound."""
    file = folder / MANIFEST
    inputs.note(file)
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
            manifest = _manifest_at(folder)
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

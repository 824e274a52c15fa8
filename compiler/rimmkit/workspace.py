"""A folder of packs that are developed together."""

from pathlib import Path

from rimm_compiler.pack import MANIFEST
from rimm_compiler.pack.sources import find_sources


def members(path: Path) -> list[Path]:
    """The packs in a folder that is none itself, and its lone files. Otherwise nothing."""
    if not path.is_dir() or (path / MANIFEST).exists():
        return []
    found: dict[Path, None] = {}
    for file in find_sources(path, nested=True).complete():
        homes = (path / inner for inner in file.relative_to(path).parents)
        found[next((home for home in homes if (home / MANIFEST).is_file()), file)] = None
    return list(found) if any(member.is_dir() for member in found) else []

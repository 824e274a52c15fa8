"""Finds by name the packs and plugins that a `rimm.lock` holds."""

from collections.abc import Iterable
from pathlib import Path

from rimm_compiler.pack import Pack, Resolver, shipped_pack
from rimmkit.basics import Paths, StrPath, paths_of


def resolver(packs: Iterable[StrPath] = ()) -> Resolver:
    """Finds a name among the locked packs, near these paths or here, and else the shipped."""
    paths = [Path(pack) for pack in packs if Path(pack).exists()]
    starts = [*(path if path.is_dir() else path.parent for path in paths), Path.cwd()]

    def resolve(name: str) -> Pack | None:
        from rimm_registry.installed import locked_pack  # Slow to import, and often not needed.

        for start in starts:
            if locked := locked_pack(name, start.resolve()):
                return Pack.from_files(locked.folder, locked.files)
        return shipped_pack(name)

    return resolve


def plugin_folders(plugins: Paths) -> list[Path]:
    """Each is a folder, or else the name of a plugin that `rimm add` installed."""
    return [path if path.exists() else _installed(path) for path in paths_of(plugins)]


def _installed(name: Path) -> Path:
    from rimm_registry.installed import locked_pack

    locked = locked_pack(str(name), kind="plugin")
    return locked.folder if locked else name

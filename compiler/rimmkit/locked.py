"""Finds by name the packs and plugins that a `rimm.lock` holds."""

from collections.abc import Callable, Iterable
from pathlib import Path

from rimm_compiler.pack import Pack, Resolver, shipped_pack
from rimm_compiler.paths import state_dir
from rimmkit.basics import Paths, StrPath, paths_of
from rimmkit.workspace import pack_by_path


def resolver(packs: Iterable[StrPath] = ()) -> Resolver:
    """Finds a name by a path in a manifest, else among the locked packs, else the shipped."""
    paths = [Path(pack) for pack in packs if Path(pack).exists()]
    starts = [*(path if path.is_dir() else path.parent for path in paths), Path.cwd()]

    def resolve(name: str) -> Pack | None:
        from rimm_registry.installed import locked_pack  # Slow to import, and often not needed.

        if nearby := pack_by_path(name, starts[:-1]):
            return nearby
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


def refuse_withdrawn(packs: Callable[[], Iterable[tuple[str, str]]], near: Path) -> None:
    """For the packs in a Bundle. `packs` gives their names and versions."""
    if (state_dir() / "refusals").exists():  # Most users have heard of none.
        from rimm_registry.installed import require_not_withdrawn

        for start in {near.resolve(), Path.cwd()}:
            require_not_withdrawn(packs(), start)


def require_usable(folder: Path) -> None:
    """An installed pack that is given by its path is held to the lock file all the same."""
    if folder.parent.name == "rimm_packs":
        from rimm_registry.installed import locked_pack

        locked_pack(folder.name.partition("@")[0], folder.parent)

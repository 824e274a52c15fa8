"""Finds by name the packs and plugins that a `rimm.lock` holds."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from rimm_compiler import inputs
from rimm_compiler.pack import Pack, Resolver, shipped_pack
from rimm_compiler.pack.nearby import pack_by_path
from rimm_compiler.paths import shipped, state_dir
from rimm_compiler.plugins.loader import MANIFEST
from rimm_compiler.plugins.manifest import BUILT_IN
from rimm_dsl.errors import ErrorKind, RimmError
from rimmkit.basics import Paths, StrPath, paths_of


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
    """`plugin_folder` for each."""
    return [plugin_folder(path) for path in paths_of(plugins)]


def plugin_folder(given: StrPath, near: Path | None = None) -> Path:
    """A plugin's folder, from its path or from the name of an installed or a built-in one.

    A relative path, and the lock file, are looked for from `near` or else the current folder.
    """
    path = (near or Path()) / given
    folder = path.parent if path.name == MANIFEST else path
    if (folder / MANIFEST).is_file():
        require_usable(folder.resolve(), "plugin")
        return path
    named = installed_plugin(str(given), near) or _built_in(str(given))
    if not named and not path.exists():
        raise RimmError(
            f"no folder or installed plugin is called `{given}`",
            "Give a plugin's folder, or a name that `rimm list` shows. `rimm add` installs one.",
            ErrorKind.NOT_FOUND,
        )
    return named or path


def installed_plugin(name: str, near: Path | None = None) -> Path | None:
    """By its name in the lock file, or as a pack writes it: `namespace.name`, `namespace/name`."""
    from rimm_registry.installed import locked_pack

    locked = locked_pack(re.sub(r"[./_]", "-", name), near and near.resolve(), kind="plugin")
    return locked.folder if locked else None


def _built_in(name: str) -> Path | None:
    bare = re.sub(rf"^{BUILT_IN}[./]", "", name)
    folder = shipped("inspector-plugins") / bare
    return folder if bare.isidentifier() and (folder / MANIFEST).is_file() else None


def refuse_withdrawn(packs: Callable[[], Iterable[tuple[str, str]]], near: Path) -> None:
    """For the packs in a Bundle. `packs` gives their names and versions."""
    inputs.note(state_dir() / "refusals")
    if (state_dir() / "refusals").exists():  # Most users have heard of none.
        from rimm_registry.installed import require_not_withdrawn

        for start in {near.resolve(), Path.cwd()}:
            require_not_withdrawn(packs(), start)


def require_usable(folder: Path, kind: Literal["pack", "plugin"] = "pack") -> None:
    """An installed pack that is given by its path is held to the lock file all the same."""
    if folder.parent.name == "rimm_packs":
        from rimm_registry.installed import locked_pack

        locked_pack(folder.name.partition("@")[0], folder.parent, kind)

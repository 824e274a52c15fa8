"""RimmPkg: the Inspector as a self-contained EDK2 package."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from rimm_compiler.firmware import sources
from rimm_compiler.firmware.policy import Policy, load_policy, read_root_key
from rimm_compiler.firmware.sources import Files
from rimm_compiler.plugins import Catalog, load_catalog
from rimm_compiler.plugins.guard import guard
from rimm_dsl.errors import RimmError


def package_files(catalog: Catalog, policy: Policy, root_key: bytes) -> Files:
    files = sources.portable_sources(catalog, policy, root_key)
    files |= sources.read_folder("platform/edk2", "")
    driver = sorted(name for name in files if name.startswith(("Core/", "Driver/", "Plugins/")))
    files["Inspector.inf"] = sources.render("Inspector.inf", sources=driver, flags=sources.C_FLAGS)
    return files


def write_package(
    parent: Path, root_public_key: Path, plugins: Iterable[Path] = (), policy: Path | None = None
) -> Path:
    """Make `parent/RimmPkg`, with a board's caps."""
    catalog = load_catalog(plugins)
    allowed = load_policy("board", policy)
    files = package_files(catalog, allowed, read_root_key(root_public_key))
    guard(catalog)
    folder = parent / "RimmPkg"
    if folder.exists():
        raise RimmError(f"{folder} exists already", "Move it away, or choose a folder with -o.")
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".RimmPkg") as draft:
        sources.write_changed(Path(draft, "RimmPkg"), files)
        Path(draft, "RimmPkg").rename(folder)
    return folder

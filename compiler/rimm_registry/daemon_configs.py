"""Finds what a change of packs would break in the daemon configs and site files that use them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rimm_compiler.driver import build
from rimm_compiler.given_kernel import Kernel
from rimm_compiler.os.linux.image.folder import list_kernels
from rimm_compiler.pack import Pack, load_pack
from rimm_compiler.site import FILE_NAME, VARIABLE, Site
from rimm_compiler.target import Target
from rimm_compiler.toml_text import read_toml
from rimm_dsl.errors import RimmError
from rimm_registry.contents import Contents
from rimm_registry.lock import find_project
from rimm_registry.models import reading
from rimm_registry.sides import catalog_among, resolver_among

_CURE = "See what `rimmd check` says of it."


class _Group(BaseModel):
    """The parts that depend on packs. `rimmd` is the judge of the rest."""

    packs: list[str] = []
    kernels: Any = None
    kernel_folder: str | None = None
    parameters: dict[str, Any] = {}
    plugins: list[str] = []
    overrides: dict[str, Any] = {}


class _Entry(BaseModel):
    check: str = ""
    name: str = ""
    value: Any = None
    expires: Any = None

    @property
    def may_stand(self) -> bool:
        return not self.expires or str(self.expires) >= datetime.now(UTC).date().isoformat()


class _Config(BaseModel):
    """A daemon's config has the first three, and a site file the rest."""

    groups: dict[str, _Group] = {}
    overrides: dict[str, Any] = {}
    site: str = FILE_NAME
    approve: list[_Entry] = []
    parameter: list[_Entry] = []
    override: list[_Entry] = []
    off: list[_Entry] = []

    def named(self) -> list[tuple[str, str]]:
        """The kind of each of a site file's entries, and the Check or trigger that it names."""
        kinds = {"approve": self.approve, "override": self.override, "off": self.off}
        return [
            (kind, x.check) for kind, all in kinds.items() for x in all if x.check and x.may_stand
        ]


def _read(path: Path) -> _Config:
    with reading(str(path), _CURE):
        return _Config.model_validate(read_toml(path, _CURE))


def configs_of(project: Path) -> list[Path]:
    """Those in the project's folder, and those that the environment names if they lie below it."""
    paths, found = sorted(project.glob("*.toml")), []
    for variable in ("RIMM_CONFIG", VARIABLE):
        named = Path(os.environ.get(variable) or project).resolve()
        if named.is_file() and find_project(named.parent) == project.resolve():
            paths.append(named)
    for path in dict.fromkeys(path.resolve() for path in paths):
        with suppress(RimmError):
            config = _read(path)
            found += [path] * bool(config.groups or config.parameter or config.named())
    return found


def _settings(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _targets(group: _Group, folder: Path) -> Sequence[Target | None]:
    """Its kernels that are on this machine. With none, the packs are checked without one."""
    found = []
    for kernel in group.kernels if isinstance(group.kernels, list) else ():
        with suppress(RimmError, TypeError, AttributeError):
            found.append(Kernel(**{part: folder / path for part, path in kernel.items()}).load())
    with suppress(RimmError):
        listed = list_kernels(folder / group.kernel_folder).kernels if group.kernel_folder else []
        for one in listed:
            with suppress(RimmError):
                found.append(Kernel(one.kernel).load())
    return found or [None]


def _compiled(
    group: _Group, folder: Path, available: Mapping[str, Contents], site: _Config
) -> tuple[set[str], list[str]]:
    """The keys that an override may have in this group, and why the group would not compile."""
    local = [folder / name for name in group.packs if (folder / name).is_dir()]
    resolve, keys, faults = resolver_among(available, local), {"*"}, list[str]()

    def find(name: str) -> Pack:
        return (None if (folder / name).exists() else resolve(name)) or load_pack(folder / name)

    # Bundles are compiled elsewhere, and may be made of any of the locked packs.
    names = group.packs or [name for name, one in available.items() if one.kind == "pack"]
    plugins = [folder / name for name in group.plugins if (folder / name).exists()]
    packs, catalog = list(map(find, names)), catalog_among(available, plugins)
    own = Site(folder, "", {x.name: x.value for x in site.parameter if x.may_stand})
    settings = dict(_settings(group.parameters))
    for target in _targets(group, folder):
        result = build(packs, target, catalog=catalog, settings=settings, resolve=resolve, site=own)
        faults += [found.message for found in result.diagnostics if found.severity == "error"]
        for one in (*result.checks, *result.triggers):
            keys |= {f"{one.pack}.{one.name}", f"{one.pack}.*"}
    return keys, faults


def _faults(path: Path, available: Mapping[str, Contents]) -> Iterator[str]:
    config, known, overrides = _read(path), {"*"}, []
    site_path = (path.parent / config.site).resolve() if config.groups else path
    site = _read(site_path) if site_path.is_file() else _Config()
    # A site file by itself may be used with any of the locked packs.
    groups = {f"the group {name}": group for name, group in config.groups.items()}
    for what, group in (groups or {"with its parameters, the packs": _Group()}).items():
        try:
            keys, faults = _compiled(group, path.parent, available, site)
        except RimmError as error:
            named = (key for _, key in site.named())
            keys, faults = {*config.overrides, *group.overrides, *named}, [error.cause]
        yield from (f"{path}: {what} would not compile: {fault}" for fault in faults)
        overrides += [key for key in group.overrides if key not in keys]
        known |= keys
    overrides += [key for key in config.overrides if key not in known]
    yield from (f'{path}: the override "{key}" would name no Check or trigger' for key in overrides)
    for kind, key in site.named():
        if key not in known:
            yield f'{site_path}: [[{kind}]] "{key}" would name no Check or trigger'


def newly_broken(
    config: Path, old: Mapping[str, Contents], new: Mapping[str, Contents]
) -> list[str]:
    """What would be wrong in a daemon's config or a site file with the `new` packs alone."""
    after = dict.fromkeys(_faults(config, new))
    before = set(_faults(config, old)) if after else set()
    return [fault for fault in after if fault not in before]

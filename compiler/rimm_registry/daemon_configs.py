"""Finds what a change of packs would break in the daemon configs and site files that use them."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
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


class _Config(BaseModel):
    groups: dict[str, _Group] = {}
    overrides: dict[str, Any] = {}
    site: str = FILE_NAME


SiteReader = Callable[[Path], Site]


@dataclass(frozen=True)
class Reliance:
    """A daemon's config with its site file, or a site file by itself."""

    path: Path
    site: Site
    config: _Config = field(default_factory=_Config)

    @classmethod
    def read(cls, path: Path, read_site: SiteReader) -> "Reliance":
        with reading(str(path), _CURE):
            config = _Config.model_validate(read_toml(path, _CURE))
        if not config.groups:
            return cls(path, read_site(path))
        site = (path.parent / config.site).resolve()
        return cls(path, read_site(site) if site.is_file() else Site(site, "", {}), config)


def reliances_of(project: Path, given: Sequence[Path], read_site: SiteReader) -> list[Reliance]:
    """Those `given`, those in the project, and those below it that the environment names."""
    paths, found = sorted(project.glob("*.toml")), []
    for variable in ("RIMM_CONFIG", VARIABLE):
        named = Path(os.environ.get(variable) or project).resolve()
        if named.is_file() and find_project(named.parent) == project.resolve():
            paths.append(named)
    for path in dict.fromkeys(path.resolve() for path in paths):
        with suppress(RimmError):  # It is some other file, or does not load today either.
            found.append(Reliance.read(path, read_site))
    return [*found, *(Reliance.read(path, read_site) for path in given)]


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
    group: _Group, folder: Path, available: Mapping[str, Contents], site: Site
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
    own = replace(site, modules=())
    settings = dict(_settings(group.parameters))
    for target in _targets(group, folder):
        result = build(packs, target, catalog=catalog, settings=settings, resolve=resolve, site=own)
        faults += [found.message for found in result.diagnostics if found.severity == "error"]
        for one in (*result.checks, *result.triggers):
            keys |= {f"{one.pack}.{one.name}", f"{one.pack}.*"}
    return keys, faults


def _faults(reliance: Reliance, available: Mapping[str, Contents]) -> Iterator[str]:
    path, config, site = reliance.path, reliance.config, reliance.site
    known, overrides = {"*"}, []
    # A site file by itself may be used with any of the locked packs.
    groups = {f"the group {name}": group for name, group in config.groups.items()}
    for what, group in (groups or {"with its parameters, the packs": _Group()}).items():
        try:
            keys, faults = _compiled(group, path.parent, available, site)
        except RimmError as error:
            named = (key for _, key in site.named)
            keys, faults = {*config.overrides, *group.overrides, *named}, [error.cause]
        yield from (f"{path}: {what} would not compile: {fault}" for fault in faults)
        overrides += [key for key in group.overrides if key not in keys]
        known |= keys
    overrides += [key for key in config.overrides if key not in known]
    yield from (f'{path}: the override "{key}" would name no Check or trigger' for key in overrides)
    for kind, key in site.named:
        if key not in known:
            yield f'{site.path}: [[{kind}]] "{key}" would name no Check or trigger'


def newly_broken(
    reliance: Reliance, old: Mapping[str, Contents], new: Mapping[str, Contents]
) -> list[str]:
    """What would be wrong in a daemon's config or a site file with the `new` packs alone."""
    after = dict.fromkeys(_faults(reliance, new))
    before = set(_faults(reliance, old)) if after else set()
    return [fault for fault in after if fault not in before]

"""Finds what a change of packs would break in the daemon configs that use them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rimm_compiler.driver import build
from rimm_compiler.given_kernel import Kernel
from rimm_compiler.pack import Pack, load_pack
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
    parameters: dict[str, Any] = {}
    plugins: list[str] = []
    overrides: dict[str, Any] = {}


class _Config(BaseModel):
    groups: dict[str, _Group] = {}
    overrides: dict[str, Any] = {}


def _read(path: Path) -> _Config:
    with reading(str(path), _CURE):
        return _Config.model_validate(read_toml(path, _CURE))


def configs_of(project: Path) -> list[Path]:
    """Those in the project's folder, and the one that `RIMM_CONFIG` names if it lies below it."""
    paths, found = sorted(project.glob("*.toml")), []
    named = Path(os.environ.get("RIMM_CONFIG") or project).resolve()
    if named.is_file() and find_project(named.parent) == project.resolve():
        paths.append(named)
    for path in dict.fromkeys(path.resolve() for path in paths):
        with suppress(RimmError):
            found += [path] * bool(_read(path).groups)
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
    return found or [None]


def _compiled(
    group: _Group, folder: Path, available: Mapping[str, Contents]
) -> tuple[set[str], list[str]]:
    """The keys that an override may have in this group, and why the group would not compile."""
    resolve, keys, faults = resolver_among(available), {"*"}, list[str]()

    def find(name: str) -> Pack:
        return (None if (folder / name).exists() else resolve(name)) or load_pack(folder / name)

    # Bundles are compiled elsewhere, and may be made of any of the locked packs.
    names = group.packs or [name for name, one in available.items() if one.kind == "pack"]
    plugins = [folder / name for name in group.plugins if (folder / name).exists()]
    packs, catalog = list(map(find, names)), catalog_among(available, plugins)
    for target in _targets(group, folder):
        settings = dict(_settings(group.parameters))
        result = build(packs, target, catalog=catalog, settings=settings, resolve=resolve)
        faults += [found.message for found in result.diagnostics if found.severity == "error"]
        for one in (*result.checks, *result.triggers):
            keys |= {f"{one.pack}.{one.name}", f"{one.pack}.*"}
    return keys, faults


def _faults(path: Path, available: Mapping[str, Contents]) -> Iterator[str]:
    config, known, overrides = _read(path), {"*"}, []
    for name, group in config.groups.items():
        try:
            keys, faults = _compiled(group, path.parent, available)
        except RimmError as error:
            keys, faults = {*config.overrides, *group.overrides}, [error.cause]
        yield from (f"{path}: the group {name} would not compile: {fault}" for fault in faults)
        overrides += [key for key in group.overrides if key not in keys]
        known |= keys
    overrides += [key for key in config.overrides if key not in known]
    yield from (f'{path}: the override "{key}" would name no Check or trigger' for key in overrides)


def newly_broken(
    config: Path, old: Mapping[str, Contents], new: Mapping[str, Contents]
) -> list[str]:
    """What would keep the daemon from loading `config` with the `new` packs, and not the `old`."""
    after = dict.fromkeys(_faults(config, new))
    before = set(_faults(config, old)) if after else set()
    return [fault for fault in after if fault not in before]

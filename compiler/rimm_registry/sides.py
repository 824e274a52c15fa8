"""Releases in memory as the compiler needs them: with their imports and their primitives."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rimm_compiler.pack import Pack, Resolver, shipped_pack
from rimm_compiler.pack.nearby import pack_by_path
from rimm_compiler.plugins import Catalog, load_catalog
from rimm_registry.contents import Contents
from rimm_registry.diffing import Side


def resolver_among(available: Mapping[str, Contents], own: Sequence[Path] = ()) -> Resolver:
    """`own` are the user's own packs, whose dependencies by path come first."""

    def resolve(name: str) -> Pack | None:
        if nearby := pack_by_path(name, own):
            return nearby
        found = available.get(name)
        return found.pack() if found and found.kind == "pack" else shipped_pack(name)

    return resolve


def catalog_among(available: Mapping[str, Contents], folders: Sequence[Path] = ()) -> Catalog:
    """Plugins that are being installed take part by their manifests. Only `folders` run code."""
    plugins = {c.plugin.identity: c.plugin for c in available.values() if c.plugin}
    plugins |= {plugin.identity: plugin for plugin in load_catalog(folders)}
    return Catalog(tuple(plugins.values()))


def side_of(contents: Contents | None, available: Mapping[str, Contents]) -> Side | None:
    if contents is None or contents.kind != "pack":
        return None
    return Side(contents.pack(), resolver_among(available), catalog_among(available))

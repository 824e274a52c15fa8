"""Packs: folders of `.rimm` files with a `pack.toml`, or one lone file."""

from rimm_compiler.pack.files import (
    Pack,
    Resolver,
    linux_pack_names,
    load_pack,
    shipped_pack,
    shipped_pack_names,
)
from rimm_compiler.pack.manifest import MANIFEST, PackManifest

__all__ = [
    "MANIFEST",
    "Pack",
    "PackManifest",
    "Resolver",
    "linux_pack_names",
    "load_pack",
    "shipped_pack",
    "shipped_pack_names",
]

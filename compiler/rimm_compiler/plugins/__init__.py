"""The plugin SDK: manifests, parameter encoding, C generation and the tools for authors."""

from rimm_compiler.plugins.codec import ArgumentError, encode
from rimm_compiler.plugins.loader import Catalog, Plugin, load_catalog, load_plugin
from rimm_compiler.plugins.manifest import Manifest, Parameter
from rimm_compiler.plugins.values import Expression, Range

__all__ = [
    "ArgumentError",
    "Catalog",
    "Expression",
    "Manifest",
    "Parameter",
    "Plugin",
    "Range",
    "encode",
    "load_catalog",
    "load_plugin",
]

"""Primitives as the compiler sees them: their manifests, and the encoding of their parameters."""

from rimm_compiler.plugins.codec import encode
from rimm_compiler.plugins.loader import Catalog, Plugin, load_catalog, load_plugin
from rimm_compiler.plugins.manifest import Manifest, Parameter
from rimm_compiler.plugins.template import Template
from rimm_compiler.plugins.values import ArgumentError, Range

__all__ = [
    "ArgumentError",
    "Catalog",
    "Manifest",
    "Parameter",
    "Plugin",
    "Range",
    "Template",
    "encode",
    "load_catalog",
    "load_plugin",
]

"""Keeps what a compile step has derived from a kernel, for as long as it can be right."""

import hashlib
from collections.abc import Callable
from importlib.metadata import version

from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.compile_steps import source_of
from rimm_compiler.paths import cache_dir
from rimm_compiler.plugins import Plugin
from rimm_compiler.target import store


def cached(call: Call, plugin: Plugin, key: str | bytes, make: Callable[[], bytes]) -> bytes:
    """What `make` gave before for this kernel and `key`, until the step or manifest changes."""
    texts = (call.target.key, version("rimmkit"), repr(plugin.manifest), source_of(call, plugin))
    digest = hashlib.sha256(repr((*texts, key)).encode()).hexdigest()
    folder = cache_dir("compile-steps")

    def build() -> store.Stored:
        return store.Stored({}, {"content": memoryview(make())})

    return bytes(store.cached(folder / f"{digest[:32]}.derived", build).tables["content"])

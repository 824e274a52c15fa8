"""Builds the in-band agent: a static program for the monitored machine."""

import tempfile
from pathlib import Path

from rimm_compiler.paths import cache_dir
from rimm_firmware import sources
from rimm_firmware.tools import require, run

_FLAGS = ("-std=gnu11", "-Os", "-Wall", "-Wextra", "-Werror", "-static", "-s", "-Wl,--gc-sections")


def build_agent() -> Path:
    """`rimm-agent`, in the cache. It holds no key, and serves any in-band firmware."""
    compiler = require("gcc", "gcc").resolve()
    files = sources.read_folder("agent", "") | sources.read_folder("include", "")
    files["rimm_wire.h"] = sources.wire_header()
    key = sources.fingerprint(files, [*_FLAGS, compiler.stat().st_mtime_ns])
    program = cache_dir("agent") / f"rimm-agent-{key}"
    if not sources.reuse(program):
        with tempfile.TemporaryDirectory(dir=program.parent, prefix=".") as scratch:
            sources.write_changed(Path(scratch), files)
            run("building the agent", [compiler, *_FLAGS, "agent.c", "-o", "agent"], Path(scratch))
            Path(scratch, "agent").replace(program)
        sources.drop_unused(program.parent)
    return program

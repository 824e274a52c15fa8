"""Snapshots of healthy boots, which are taken once and kept in the cache."""

import hashlib
import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from rimm_compiler.fetch.sources import fetch_once
from rimm_compiler.paths import cache_dir, drop_stale
from rimm_lab.build import describe_machine
from rimm_lab.machine import Machine
from rimm_lab.nodes import execute, machine_json, temporary_node
from rimm_lab.rimmd import Progress, ask_rimmd
from rimm_lab.scenes import Scene

_KEEP_S = 14 * 86_400


def cached_snapshot(
    machine: Machine,
    modules: Sequence[str],
    firmware: Path | None,
    progress: Progress,
    scene: Scene | None = None,
) -> Path:
    """A snapshot of `machine` with these modules, and then a scene. Only the first call boots."""
    # The description names its files by their content. Firmware leaves no mark on a snapshot.
    parts = [describe_machine(machine, progress), modules, *(scene.identity if scene else ())]
    identity = json.dumps(parts, sort_keys=True)

    def fill(folder: Path) -> None:
        description = machine_json(machine, firmware, (), progress)
        progress(f"Booting {machine.kernel} once, for a snapshot to keep")
        with temporary_node(description) as node:
            for module in modules:
                execute(node, f"modprobe -- {shlex.quote(module)}")
            if scene:
                scene.play(node, progress)
            ask_rimmd("lab snapshot", node, output=folder / "node.snapshot", progress=progress)

    drop_stale(cache_dir("snapshots").glob("*/"), _KEEP_S)
    folder = fetch_once("snapshots", hashlib.sha256(identity.encode()).hexdigest()[:24], fill)
    folder.touch()
    return folder / "node.snapshot"

"""The last stage of `rimm plugin test`: the `test` blocks of the plugin's own pack."""

from collections.abc import Iterator
from pathlib import Path

from rimm_cli.compiling import bundle_for
from rimm_cli.output import progress
from rimm_cli.testing import Venue, run_tests
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.pack.sources import find_sources
from rimm_compiler.plugins import Plugin
from rimm_dsl.errors import RimmError
from rimm_firmware.plugin_testing.stages import Outcome
from rimm_lab.machine import Machine

_DEFAULT_KERNEL = "6.1-cloud"


def run_drills(
    plugin: Plugin, kernel: Path | None, modules: Path | None, snapshot: Path | None, live: bool
) -> Iterator[Outcome]:
    folder = plugin.folder / "pack"
    sources = find_sources(folder).complete() if folder.is_dir() else []
    packs = [folder] if (folder / "pack.toml").exists() else sources
    if not packs:
        raise RimmError(f"there is no pack in {folder}", "Put a .rimm file with a `test` there.")
    if snapshot and (live or not kernel):
        raise RimmError("--snapshot goes with its --kernel, and not with --live")
    kernel = kernel or fetch_kernel(_DEFAULT_KERNEL, progress)
    bundle = bundle_for(list(map(str, packs)), kernel, modules=modules, plugins=[plugin.folder])
    venue = Venue(Machine(kernel, modules), snapshot, live=live, plugins=[plugin.folder])
    tests = run_tests(bundle, venue, ())["tests"]
    stage = "live" if live else "pack"
    for test in tests:
        status = "failed" if test["status"] == "error" else test["status"]
        yield Outcome(stage, test["name"], status, test["reason"] or "")
    if all(test["status"] == "skipped" for test in tests):
        yield Outcome(stage, "the pack", "failed", "no `test` block ran")

"""Finds or makes what a Bundle's tests run on, and runs them there."""

import hashlib
import json
import shlex
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rimm_cli.lab import machine_json, temporary_node
from rimm_cli.output import progress
from rimm_cli.runtime import Argument, ask_rimmd
from rimm_compiler.bundle import Bundle
from rimm_compiler.fetch.sources import fetch_once
from rimm_compiler.paths import cache_dir
from rimm_dsl.errors import RimmError
from rimm_lab.build import describe_machine
from rimm_lab.machine import Machine

_KEEP_SNAPSHOTS_S = 14 * 86_400


@dataclass(frozen=True)
class Venue:
    """Where tests run. With nothing chosen, on a cached snapshot of `machine`."""

    machine: Machine | None
    snapshot: Path | None = None
    node: Path | None = None
    live: bool = False
    firmware: Path | None = None
    plugins: Sequence[Path] = ()

    def bootable(self) -> Machine:
        if not self.machine:
            cure = "Add --kernel IMAGE, --snapshot FILE or --node DIR."
            raise RimmError("the tests need a kernel to run on", cure)
        return self.machine


def _given_modules(bundle: Path) -> list[str]:
    givens = (given for test in Bundle.read(bundle).plan["tests"] for given in test["given"])
    return sorted({given["module"] for given in givens if "module" in given})


def cached_snapshot(machine: Machine, modules: Sequence[str], firmware: Path | None) -> Path:
    """A snapshot of `machine` with these modules loaded. Only the first call boots it."""
    # The description names its files by their content. Firmware leaves no mark on a snapshot.
    identity = json.dumps([describe_machine(machine, progress), modules], sort_keys=True)

    def fill(folder: Path) -> None:
        description = machine_json(machine, firmware)
        progress(f"Booting {machine.kernel} once, for a snapshot to keep")
        with temporary_node(description) as node:
            for module in modules:
                ask_rimmd("lab", "exec", node, "--", f"modprobe -- {shlex.quote(module)}")
            ask_rimmd("lab", "snapshot", node, "--output", folder / "node.snapshot")

    for old in cache_dir("snapshots").glob("*/"):
        with suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > _KEEP_SNAPSHOTS_S:
                shutil.rmtree(old)
    folder = fetch_once("snapshots", hashlib.sha256(identity.encode()).hexdigest()[:24], fill)
    folder.touch()
    return folder / "node.snapshot"


def run_tests(bundle: Path, venue: Venue, only: Sequence[str]) -> dict[str, Any]:
    """`rimmd test`'s report on one Bundle."""
    with ExitStack() as stack:
        place: list[Argument]
        if venue.node:
            place = [f"--node={venue.node}"]
        elif venue.live:
            description = machine_json(venue.bootable(), venue.firmware, venue.plugins)
            progress(f"Booting {venue.bootable().kernel}")
            place = ["--node", stack.enter_context(temporary_node(description)), "--disposable"]
        else:
            from rimm_firmware import build_hosted

            snapshot = venue.snapshot or cached_snapshot(
                venue.bootable(), _given_modules(bundle), venue.firmware
            )
            place = [f"--snapshot={snapshot}", "--hosted", build_hosted(plugins=venue.plugins)]
        _, report = ask_rimmd("test", *place, *(f"--only={part}" for part in only), "--", bundle)
        return dict(report)


def merged(reports: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One document for all the kernels."""
    tests = [{"kernel": r["kernel"], **test} for r in reports for test in r["tests"]]
    uncovered = [{"kernel": r["kernel"], **check} for r in reports for check in r["uncovered"]]
    drills = [{"kernel": r["kernel"], **check} for r in reports for check in r["drills"]]
    statuses = [test["status"] for test in tests]
    return {
        "kernels": [{"name": report["kernel"], "node": report["node"]} for report in reports],
        "tests": tests,
        "uncovered": uncovered,
        "drills": drills,
        "summary": {s: statuses.count(s) for s in ("passed", "failed", "skipped", "error")},
    }


def exit_status(document: dict[str, Any], strict: bool) -> int:
    """A failure outranks an error, and having tested nothing is an error."""
    summary, drills = document["summary"], {check["status"] for check in document["drills"]}
    if summary["failed"] or "failed" in drills:
        return 1
    if summary["error"] or "error" in drills or not summary["passed"]:
        return 2
    return int(strict and bool(summary["skipped"] or document["uncovered"]))

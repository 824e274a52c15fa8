"""This checkout against an earlier release: the SMM time of a steady sweep, and scans.

    python benchmarks/released.py RELEASE [--snapshot FILE] [--kernel IMAGE] [--runs 5]

RELEASE is a checkout in which `./dev setup` has run. Both measure its four Linux packs in one
snapshot, by turns. The snapshot must be one that the release can read; by default it takes one.
Each side has a cache of its own, in its checkout's `build/cache`. A cold scan is one of a
kernel that the cache knows nothing of.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

from daemon_process import Daemon
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_lab.rimmd import rimmd_path
from waiting import until

PACKS = ["linux-core", "linux-hidden", "linux-hooks", "linux-settings"]
WARM_UP_SWEEPS = 2
OF_A_KERNEL = ("targets", "code", "bundles", "inputs")
SELDOM = "24h"
# A daemon refuses a config in which nothing runs. This Check reads one register.
LEFT_ON = "linux-core.no_execute"


class Side:
    """One version of rimmkit, with a daemon that watches the snapshot."""

    def __init__(self, rimm, rimmd, folder, packs, kernel):
        folder.mkdir()
        self.program, self.rimmd, self.folder = rimm, rimmd, folder
        self.compiled = [*packs, "--kernel", kernel]
        self.environment = {"RIMMD": str(rimmd), "RIMM_KEYS": str(folder / "keys")}
        self.environment["RIMM_CACHE"] = str(rimm.parents[2] / "build/cache")

    def rimm(self, *arguments):
        environment = os.environ | self.environment
        done = subprocess.run([self.program, *arguments], capture_output=True, env=environment)
        if done.returncode:
            sys.exit(f"{self.program} failed:\n{(done.stdout[-2000:] + done.stderr).decode()}")
        return done.stdout

    def take_snapshot(self, kernel):
        node, file = self.folder / "node", self.folder / "node.snapshot"
        self.rimm("lab", "up", node, "--kernel", kernel)
        try:
            self.rimm("lab", "snapshot", node, "-o", file)
        finally:
            self.rimm("lab", "down", node)
        return file

    def scan_s(self, snapshot):
        began, oracle = time.monotonic(), self.folder / "scans.sqlite"
        self.rimm("scan", *self.compiled, "--snapshot", snapshot, "--oracle", oracle)
        return time.monotonic() - began

    def cold_scan_s(self, snapshot):
        for name in OF_A_KERNEL:
            shutil.rmtree(Path(self.environment["RIMM_CACHE"], name), ignore_errors=True)
        return self.scan_s(snapshot)

    def watch(self, snapshot):
        bundle, hosted = self.folder / "packs.bundle", self.folder / "rimm-hosted"
        self.rimm("compile", *self.compiled, "-o", bundle)
        self.rimm("firmware", "hosted", "-o", hosted)
        self.rimm("keys", "init")
        settings = {
            "hosted_inspector": hosted,
            "api": {"listen": "127.0.0.1:0"},
            "budget": {"bins_per_second": 200},
            "overrides": {"*": {"every": SELDOM}},
            "alerts": {"silence_after": "1h"},
            "groups": {"all": {"bundles": [bundle]}},
            "nodes": {"one": {"group": "all", "snapshot": snapshot}},
        }
        self.daemon = Daemon(self.folder / "rimmd.toml", settings, self.rimmd)
        self.daemon.environment = self.environment
        return closing(self.daemon)

    def node_once(self, holds):
        """The node's status, once that holds for each of its Checks."""

        def probe():
            node = self.daemon.node("one")
            return node.get("checks") and all(map(holds, node["checks"])) and node

        return until(probe, within=600, every=0.2)

    def first_sweep(self):
        """Waits for it, and notes which Checks apply to this kernel."""
        checks = self.node_once(lambda check: check["status"] != "pending")["checks"]
        self.checks = [check["subject"] for check in checks if check["status"] != "skipped"]
        self.checks.remove(LEFT_ON)

    def switch(self, disable):
        rules = {name: {"disable": disable, "every": SELDOM} for name in self.checks}
        rules |= {"*": {"disable": True}, LEFT_ON: {"disable": False, "every": SELDOM}}
        if "error" in (answer := self.daemon.reload(overrides=rules)):
            sys.exit(f"{self.rimmd} refused its config: {answer}")

    def sweep(self):
        """The milliseconds in SMM and the Bins of one measurement of every Check.

        A Check that is switched on again is due at once, and keeps what its session has learnt.
        """
        self.switch(disable=True)
        before = self.node_once(lambda x: x["status"] == "skipped" or x["subject"] == LEFT_ON)
        runs = {x["subject"]: x["runs"] for x in before["checks"] if x["subject"] in self.checks}
        self.switch(disable=False)
        after = self.node_once(lambda check: check["runs"] > runs.get(check["subject"], -1))
        if wrong := [x["subject"] for x in after["checks"] if x["status"] in ("changed", "error")]:
            sys.exit(f"{self.rimmd} did not verify {', '.join(wrong)}")
        spent, bins = (after["smis"][key] - before["smis"][key] for key in ("total_ns", "count"))
        return spent / 1e6, bins


def report(what, pairs):
    old, new = (median(pair[side] for pair in pairs) for side in (0, 1))
    ratio = median(now / before for before, now in pairs)
    print(f"{what}: {old:.3g} released, {new:.3g} now, a ratio of {ratio:.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("release", type=Path)
    parser.add_argument("--rimmd", type=Path, help="the release's (default: in its .venv)")
    parser.add_argument("--snapshot", type=Path)
    parser.add_argument("--kernel", type=Path, help="default: 6.1-cloud")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    release, kernel = options.release.resolve(), options.kernel or fetch_kernel("6.1-cloud")
    packs, programs = [release / "examples/packs" / name for name in PACKS], release / ".venv/bin"
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as daemons:
        old_rimmd, folder = (options.rimmd or programs / "rimmd").resolve(), Path(scratch)
        sides = [
            Side(programs / "rimm", old_rimmd, folder / "old", packs, kernel),
            Side(
                Path(sys.executable).with_name("rimm"), rimmd_path(), folder / "new", packs, kernel
            ),
        ]
        snapshot = (options.snapshot or sides[0].take_snapshot(kernel)).resolve()
        scans = [[side.scan_s(snapshot) for side in sides] for _ in range(1 + options.runs)]
        report("A warm scan, in seconds", scans[1:])
        scans = [[side.cold_scan_s(snapshot) for side in sides] for _ in range(options.runs)]
        report("A cold scan, in seconds", scans)
        for side in sides:
            daemons.enter_context(side.watch(snapshot)).start()
            side.first_sweep()
        sweeps = [[side.sweep() for side in sides] for _ in range(WARM_UP_SWEEPS + options.runs)]
        for n, what in enumerate(["ms in SMM", "Bins"]):
            pairs = [(old[n], new[n]) for old, new in sweeps[WARM_UP_SWEEPS:]]
            report(f"A steady sweep, in {what}", pairs)
        for side in sides:
            side.daemon.stop()


if __name__ == "__main__":
    main()

"""Drives the real `rimm` command and real lab nodes, as a user would."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FORMATS = ROOT / "tests/formats"
SUPPORT = ROOT / "tests/support"
RIMM = Path(sys.executable).with_name("rimm")


@dataclass
class Done:
    status: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def checks(self):
        """A scan's Checks by name."""
        return {check["name"]: check for check in self.json["checks"]}

    @property
    def statuses(self):
        return {name: check["status"] for name, check in self.checks.items()}


def rimm(*arguments, status=0, cwd=None, env=None, timeout=800, under=()):
    """Run `rimm`, through the command `under` if any. Assert its status unless `status` is None."""
    process = subprocess.run(
        [*under, RIMM, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "COLUMNS": "160", **{k: str(v) for k, v in (env or {}).items()}},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    done = Done(process.returncode, process.stdout, process.stderr)
    assert "Traceback" not in done.stderr, done.stderr
    assert status in (None, done.status), (
        f"rimm {arguments} exited {done.status}\n{done.output[-6000:]}"
    )
    return done


@dataclass
class Node:
    folder: Path
    kernel: Path

    def exec(self, command, status=0):
        return rimm("lab", "exec", self.folder, "--", command, status=status).stdout

    def scan(self, *packs_and_flags, status=0, env=None):
        place = ["--kernel", self.kernel, "--node", self.folder]
        return rimm("scan", *packs_and_flags, *place, "--json", status=status, env=env)

    def assert_alive(self):
        """A panicked guest still answers SMIs, so a scan alone does not show this."""
        assert self.exec("echo $((6 * 7))").strip() == "42"


@contextmanager
def booted(kernel, *flags):
    """A lab node in a folder of its own, stopped whatever happens."""
    with tempfile.TemporaryDirectory(prefix="rimm-") as parent:
        folder = Path(parent) / "node"
        try:
            rimm("lab", "up", folder, "--kernel", kernel, *flags)
            yield Node(folder, kernel)
        finally:
            rimm("lab", "down", folder, status=None)

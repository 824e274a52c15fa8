"""Runs the real `rimm` and `rimmd` commands, as a user would."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from rimm_lab.rimmd import rimmd_path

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


def rimmd(*arguments, status=0):
    command = [rimmd_path(), *map(str, arguments)]
    ran = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=800, check=False
    )
    done = Done(ran.returncode, ran.stdout, ran.stderr)
    assert status in (None, done.status), f"rimmd {arguments} exited {done.status}\n{done.output}"
    return done

"""Watches the processes of a lab node."""

import json
import subprocess
import time
from pathlib import Path

from rimm_cli.runtime import rimmd_path


def eventually(condition, seconds=120):
    """The first true value of `condition`, or the last false one."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return value


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def ended(pid):
    return eventually(lambda: not running(pid), 30)


def described(folder):
    """`lab status` of a node, or an empty mapping while there is none."""
    command = [rimmd_path(), "--json", "lab", "status", folder]
    document = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    return {} if "error" in document else document

"""Boots lab nodes, and runs commands and scans on them."""

import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import rimm, rimmd
from rimm_lab.rimmd import rimmd_path
from waiting import PATIENCE_S, until


@dataclass
class Node:
    folder: Path
    kernel: Path

    def exec(self, command, status=0):
        # `rimm lab exec` hands over to this, and Python takes longer to start than most lines run.
        return rimmd("lab", "exec", self.folder, "--", command, status=status).stdout

    def until(self, condition):
        """Waits until this shell line succeeds in the guest, and gives what it printed."""
        line = f"until {condition}; do usleep 50000; done"
        return rimmd("lab", "exec", f"--timeout={PATIENCE_S}", self.folder, "--", line).stdout

    def begin_reboot(self):
        """The guest reboots itself. This returns as the new boot starts, not when it is up."""
        before = described(self.folder)["boot_id"]
        with subprocess.Popen([rimmd_path(), "lab", "exec", self.folder, "reboot -f"]) as asking:
            try:
                until(lambda: described(self.folder)["boot_id"] != before)
            finally:
                asking.kill()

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
            rimmd("lab", "down", folder, status=None)


def described(folder):
    """`lab status` of a node, or an empty mapping while there is none."""
    document = rimmd("--json", "lab", "status", folder, status=None).json
    return {} if "error" in document else document

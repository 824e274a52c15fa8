"""The wheel, built from the checkout or its last commit, and used with no checkout in sight."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from guides import Reader
from harness import ROOT
from qemu_monitor import dump_guest

pytestmark = [pytest.mark.full, pytest.mark.lab, pytest.mark.timeout(7200)]


@pytest.mark.parametrize("source", [ROOT, f"git+{ROOT.as_uri()}"], ids=["folder", "commit"])
def test_the_wheel_works_in_a_new_environment(tmp_path, kernel, source):
    tools = tmp_path / "environment/bin"
    # Only the cargo folder is shared, to spare a release build of every dependency.
    env = {**os.environ, "CARGO_TARGET_DIR": str(ROOT / "runtime/target")}
    for name in ("RIMMD", "PYTHONPATH"):
        env.pop(name, None)

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    run(sys.executable, "-m", "venv", tools.parent)
    run("nice", "-n", "19", tools / "pip", "wheel", "--no-deps", source)
    (wheel,) = tmp_path.glob("rimmkit-*-py3-none-linux_x86_64.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert not [name for name in archive.namelist() if name.endswith((".pyc", ".key"))]
    run(tools / "pip", "install", "--no-compile", wheel)

    where = "from rimm_compiler.paths import shipped; print(shipped('inspector-core'))"
    assert run(tools / "python", "-c", where).startswith(str(tmp_path))
    assert (
        run(tools / "rimmd", "--version").split()[1] == run(tools / "rimm", "--version").split()[1]
    )
    run(tools / "rimm", "new", "mine")
    run(tools / "rimm", "plugin", "new", "primitive", "--namespace", "acme")
    (tmp_path / "vmlinuz").symlink_to(kernel)
    only_the_wheel = {"PATH": f"{tools}:{os.defpath}:/usr/sbin", "RIMMD": "", "PYTHONPATH": ""}
    with Reader("rules", tmp_path, only_the_wheel) as reader:
        assert reader.run("command -v rimm").stdout == f"{tools / 'rimm'}\n"
        reader.finish()
    run(tools / "rimm", "lab", "up", "node", "--kernel", kernel)
    try:
        scan = [tools / "rimm", "scan", "linux-core", "--kernel", kernel, "--node", "node"]
        run(*scan)
        statuses = {check["status"] for check in json.loads(run(*scan, "--json"))["checks"]}
        assert statuses - {"skipped"} == {"unchanged"}
        # Nothing is on the path and nothing in the cache, so nothing can be compiled from C.
        bare = ["env", f"PATH={tools}", f"RIMM_CACHE={tmp_path / 'empty'}", *scan[:-2]]
        dump = dump_guest(tmp_path / "node/qmp.sock", tmp_path / "memory.dump")
        assert "from a dump" in run(*bare, "--snapshot", dump)
        dump.unlink()
        run(tools / "rimm", "test", "mine", "--kernel", kernel, "--node", "node")
    finally:
        run(tools / "rimm", "lab", "down", "node")

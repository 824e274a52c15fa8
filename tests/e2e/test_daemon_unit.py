"""The shipped systemd unit, under Debian's systemd in a guest that has no network."""

import re
import shutil
import subprocess

import pytest

from fleet_harness import Fleet
from harness import ROOT, SUPPORT, rimmd
from hosted_process import hosted_program
from rimm_compiler.fetch.apt import Apt
from rimm_compiler.fetch.sources import fetch_once
from rimm_lab.rimmd import rimmd_path

SCRIPT = SUPPORT / "fleet_unit.sh"
PACKAGES = ["systemd", "busybox", "dash", "libssl3", "libgcc-s1"]
PACK = """check fine {
  every 1s
  measure register(cr0, mask: bit(16))
  expect bit(16)
}

check untrue {
  every 1s
  measure register(cr0, mask: bit(16))
  expect 0
}
"""
TRIAL = """[Unit]
Wants=systemd-journald.service systemd-journald-dev-log.socket
After=systemd-journald.service systemd-journald-dev-log.socket
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/bin/sh /trial.sh
StandardOutput=tty
"""


def unpack_debian(root):
    """The packages and all that they need, unpacked and not configured."""
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    (archives := root / "archives").joinpath("partial").mkdir(parents=True)
    options = ["-y", "--download-only", "--no-install-recommends"]
    options += ["-oDebug::NoLocking=1", f"-oDir::Cache::archives={archives}"]
    Apt("This test needs Debian's packages.").run("apt-get", "install", *options, *PACKAGES)
    for package in archives.glob("*.deb"):
        files = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", package])
        subprocess.run(["tar", "x", "--keep-directory-symlink"], input=files, cwd=root, check=True)
    shutil.rmtree(archives)
    # Not `kill`, which a minimal system lacks too.
    for tool in ("chown", "cp", "date", "find", "grep", "sed", "sleep", "touch"):
        if not (root / "bin" / tool).exists():
            (root / "bin" / tool).symlink_to("busybox")


def install(root, fleet):
    """What the operations guide asks of an operator."""
    for folder in ("opt/rimmkit/bin", "etc/rimmd", "dev", "proc", "sys", "run", "tmp", "var/tmp"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nrimm:x:900:900::/:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\nrimm:x:900:\n")
    (root / "etc/machine-id").write_text("1" * 32 + "\n")
    (root / "etc/os-release").write_text("ID=debian\n")
    (root / "etc/systemd/system/trial.service").write_text(TRIAL)
    shutil.copy(SCRIPT, root / "trial.sh")
    shutil.copy(ROOT / "examples/fleet/rimmd.service", root / "etc/systemd/system")
    for program, name in ((rimmd_path(), "rimmd"), (hosted_program(), "hosted")):
        shutil.copy(program, root / "opt/rimmkit/bin" / name)

    site = root / "etc/rimmd"
    rimmd("keys", "init", "--folder", site / "keys")
    (site / "keys/root.key").unlink()
    shutil.copyfile(fleet.group(PACK)["all"]["bundles"][0], site / "own.bundle")
    shutil.copyfile(fleet.snapshot, site / "node.snapshot")
    command = "cd /var/lib/rimmd; touch began; until [ -e go ]; do sleep 1; done"
    (site / "rimmd.toml").write_text(
        'state = "/var/lib/rimmd"\nkeys = "keys"\nhosted_inspector = "/opt/rimmkit/bin/hosted"\n'
        'outputs = { syslog = "/dev/log" }\noverrides = { "own.untrue" = { disable = true } }\n'
        f'commands = [{{ run = ["sh", "-c", "{command}"], on = ["changed"], timeout = "10m" }}]\n'
        'groups.all.bundles = ["own.bundle"]\n'
        'nodes.a = { group = "all", snapshot = "node.snapshot" }\n'
    )


@pytest.mark.full
@pytest.mark.lab
def test_the_unit_starts_reloads_restarts_and_stops_without_loss(tmp_path, kernel, snapshot):
    root, disk = tmp_path / "root", tmp_path / "disk"
    shutil.copytree(fetch_once("guests", "systemd", unpack_debian), root, symlinks=True)
    with Fleet(tmp_path, kernel, snapshot) as fleet:
        install(root, fleet)
    mke2fs = shutil.which("mke2fs", path="/usr/sbin:/sbin")
    subprocess.run([mke2fs, "-q", "-t", "ext4", "-d", root, disk, "2G"], check=True)
    shutil.rmtree(root)
    boot = "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 init=/lib/systemd/systemd"
    command = ["qemu-system-x86_64", "-M", "q35", "-cpu", "max", "-m", "1G", "-nodefaults"]
    command += ["-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", kernel]
    command += ["-append", f"{boot} systemd.unit=trial.service systemd.show_status=0"]
    command += ["-drive", f"file={disk},format=raw,if=none,id=d,cache=unsafe"]
    command += ["-device", "nvme,serial=1,drive=d"]
    console = subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=1200, text=True)
    disk.unlink()
    print(console)
    names = re.findall(r"^fact (\w+)", SCRIPT.read_text(), re.M)
    assert dict(re.findall(r"FACT (\w+) (\w+)", console)) == dict.fromkeys(names, "yes")

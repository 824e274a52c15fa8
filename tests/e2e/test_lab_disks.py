"""`rimm lab up --disk`: a root of the user's own."""

import hashlib
import shutil
import struct
import subprocess

import pytest

from harness import rimm
from lab_nodes import booted
from rimm_lab.initramfs import busybox
from rimm_lab.module_disk import mke2fs

MIB = 1 << 20


def partitioned(folder, *roots):
    """A disk with one ext4 partition of 16 MiB for each folder."""
    table, parts = b"", b""
    for number, root in enumerate(roots):
        part = folder / f"part{number}"
        subprocess.run([mke2fs(), "-q", "-t", "ext4", "-d", root, part, "16M"], check=True)
        table += struct.pack("<4xB3xII", 0x83, (MIB + len(parts)) // 512, 16 * MIB // 512)
        parts += part.read_bytes()
    start = (bytes(446) + table.ljust(64, b"\0") + b"\x55\xaa").ljust(MIB, b"\0")
    (disk := folder / "raw.img").write_bytes(start + parts)
    return disk


def small_root(root):
    """BusyBox, and an init that is not systemd."""
    for name in ("bin", "sbin", "root", "etc"):
        (root / name).mkdir(parents=True)
    shutil.copy(busybox(), root / "bin/busybox")
    (root / "bin/sh").symlink_to("busybox")
    (root / "sbin/init").write_text("#!/bin/sh\nwhile :; do sleep 3600; done\n")
    (root / "sbin/init").chmod(0o755)
    (root / "etc/name").write_text("mine")
    return root


@pytest.mark.parametrize(
    ("content", "flags", "said"),
    [
        (None, [], "there is no disk image"),
        (b"text", [], "too short to be a disk image"),
        (bytes(4096), ["--image", "debian"], "each name a root"),
    ],
    ids=["missing", "short", "two roots"],
)
def test_a_bad_disk_is_refused_before_anything_boots(kernel, tmp_path, content, flags, said):
    if content:
        (tmp_path / "disk").write_bytes(content)
    options = ("--kernel", kernel, "--disk", tmp_path / "disk", *flags)
    assert said in rimm("lab", "up", tmp_path / "node", *options, status=2).stderr
    assert not (tmp_path / "node").exists()


@pytest.mark.lab
@pytest.mark.full
def test_writes_outlast_a_reboot_but_not_a_reset_and_never_reach_the_disk(kernel, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    raw, disk = partitioned(tmp_path, empty, small_root(tmp_path / "root")), tmp_path / "my, disk"
    subprocess.run(["qemu-img", "convert", "-O", "qcow2", raw, disk], check=True)
    before = hashlib.sha256(disk.read_bytes()).digest()
    (note := tmp_path / "note").write_text("copied")
    with booted(kernel, "--disk", disk, "--copy", note) as node:
        assert node.exec("cat /etc/name /root/note && modprobe dummy") == "minecopied"
        node.exec("printf changed >/etc/name; sync; reboot -f")
        assert node.exec("cat /etc/name") == "changed"
        rimm("lab", "reset", node.folder)
        assert node.exec("cat /etc/name") == "mine"
    assert hashlib.sha256(disk.read_bytes()).digest() == before


@pytest.mark.lab
@pytest.mark.full
def test_a_disk_with_no_root_fails_the_boot_and_says_so(kernel, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    options = ("--kernel", kernel, "--disk", partitioned(tmp_path, empty))
    assert "with /sbin/init" in rimm("lab", "up", tmp_path / "node", *options, status=2).stderr

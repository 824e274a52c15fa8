"""A lab guest that LiME, AVML and a crash kernel dump to a disk of its own."""

import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dump_tools import avml, lime_module
from harness import SUPPORT, rimmd
from lab_nodes import Node, booted, described
from rimm_lab.initramfs import archive, program
from waiting import until

MOUNT = "modprobe virtio_pci; modprobe virtio_blk; mkdir -p /mnt; mount -t ext4 /dev/vda /mnt"
CRASH_LINE = "console=ttyS0 quiet no_timer_check cryptomgr.notests nr_cpus=1 rdinit=/save"
SAVED = b"the vmcore is saved"
# The lab runs no command in a guest that has panicked, so the crash kernel works by itself.
SAVE = f"""#!/bin/ash
export PATH=/sbin:/bin
mount -t devtmpfs dev /dev
/init &
until {MOUNT}; do sleep 1; done 2>/dev/null
cp /proc/vmcore /mnt/dump && umount /mnt && echo {SAVED.decode()} >/dev/console
wait
"""


@dataclass
class DumpedGuest:
    node: Node
    disk: Path

    def load_tools(self):
        """Makes the disk's file system. The guest must not have it mounted."""
        tools = self.disk.with_name("tools")
        tools.mkdir()
        boot = described(self.node.folder)["machine"]["boot"]
        for file in (lime_module(self.node.kernel), avml(), boot["kernel"]):
            shutil.copy(file, tools)
        saver = archive({"save": program(SAVE.encode())})
        (tools / "initramfs").write_bytes(Path(boot["initramfs"]).read_bytes() + saver)
        subprocess.run(["cc", "-static", "-o", tools / "kexec", SUPPORT / "kexec.c"], check=True)
        make = ["/sbin/mke2fs", "-qF", "-t", "ext4", "-O", "^has_journal", "-d", tools, self.disk]
        subprocess.run(make, check=True)
        shutil.rmtree(tools)

    def run(self, line):
        rimmd("lab", "exec", "--timeout=780", self.node.folder, "--", line)

    def take(self, line, file):
        """Runs a line that writes /mnt/dump, and moves that to `file`."""
        self.run(f"{MOUNT} && rm -f /mnt/dump && {line}; done=$?; umount /mnt; exit $done")
        return self.fetch(file)

    def fetch(self, file):
        fetch = ["/sbin/debugfs", "-R", f'dump dump "{file}"', self.disk]
        subprocess.run(fetch, check=True, capture_output=True)
        return file

    def lime(self, file, format="lime"):
        options = f"path=/mnt/dump format={format} timeout=0"
        return self.take(f"insmod /mnt/lime.ko {options} && rmmod lime", file)

    def avml(self, file, *options):
        return self.take(f"/mnt/avml acquire {' '.join(options)} /mnt/dump", file)

    def crash(self, file):
        """Crashes the kernel, and saves the /proc/vmcore of the crash kernel that follows it."""
        load = f"/mnt/kexec /mnt/kernel /mnt/initramfs '{CRASH_LINE}' crash"
        self.run(f"{MOUNT} && rm -f /mnt/dump && {load} && umount /mnt")
        console = self.node.folder / "console.log"
        before = console.read_bytes().count(SAVED)
        self.run("(sleep 1; echo c >/proc/sysrq-trigger) >/dev/null 2>&1 &")
        until(lambda: console.read_bytes().count(SAVED) > before, within=780)
        return self.fetch(file)


@contextmanager
def dumped_guest(kernel, folder, cpu, append):
    disk = folder / "disk"
    with disk.open("wb") as empty:
        empty.truncate(600 << 20)
    drive = ["--qemu-arg=-drive", f"--qemu-arg=file={disk},format=raw,if=virtio"]
    flags = ["--memory", 384, "--cpu", cpu, "--append", f"crashkernel=128M {append}", *drive]
    try:
        with booted(kernel, *flags) as node:
            guest = DumpedGuest(node, disk)
            guest.load_tools()
            yield guest
    finally:
        disk.unlink()

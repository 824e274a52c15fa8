"""Guests with QEMU's own firmware and no Inspector, started directly or by a private libvirt."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import copyfile

from rimm_lab.initramfs import initramfs, program
from waiting import until

# It only idles. A word on its console makes it run that line.
INIT = b"""#!/bin/ash
export PATH=/sbin:/bin
mount -t proc proc /proc
echo the guest is up
while read -r line; do eval "$line"; done
exec sleep 2147483647
"""
LINE = "console=ttyS0 quiet no_timer_check cryptomgr.notests rdinit=/idle"
NOBODY = 65534
DOMAIN = """<domain type='qemu'>
  <name>{name}</name> <memory unit='MiB'>256</memory> <vcpu>1</vcpu>
  <os>
    <type arch='x86_64' machine='pc'>hvm</type>
    <kernel>{folder}/kernel</kernel> <initrd>{folder}/initramfs</initrd> <cmdline>{line}</cmdline>
  </os>
  <devices><serial type='file'><source path='{folder}/console'/></serial></devices>
</domain>"""


@dataclass
class StockGuest:
    folder: Path
    process: subprocess.Popen

    @property
    def qmp(self):
        return self.folder / "qmp"

    def boots(self):
        console = self.folder / "console"
        return console.read_bytes().count(b"the guest is up") if console.exists() else 0

    def type(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()


@contextmanager
def _prepared(kernel):
    with tempfile.TemporaryDirectory(prefix="rimm-") as name:
        folder = Path(name)
        copyfile(kernel, folder / "kernel")
        (folder / "initramfs").write_bytes(initramfs({"idle": program(INIT)}))
        yield folder


@contextmanager
def _running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def qemu_guest(kernel, append=""):
    with _prepared(kernel) as folder, (folder / "console").open("wb") as console:
        command = (
            "qemu-system-x86_64 -nodefaults -display none -serial stdio -m 256 -smp 2 -cpu max"
        )
        command += " -accel tcg,thread=single -kernel kernel -initrd initramfs"
        options = ["-qmp", f"unix:{folder}/qmp,server=on,wait=off", "-append", f"{LINE} {append}"]
        streams = {"stdin": subprocess.PIPE, "stdout": console}
        with _running([*command.split(), *options], cwd=folder, **streams) as process:
            guest = StockGuest(folder, process)
            until(guest.boots)
            yield guest


@contextmanager
def libvirt_guest(kernel, name):
    """Gives the environment in which `virsh` reaches it. Root's libvirt would be the machine's."""
    with _prepared(kernel) as folder:
        (folder / "config/libvirt").mkdir(parents=True)
        (folder / "config/libvirt/qemu.conf").write_text('stdio_handler = "file"\n')
        (folder / "domain.xml").write_text(DOMAIN.format(name=name, folder=folder, line=LINE))
        user = {} if os.getuid() else {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        if user:
            subprocess.run(["chown", "-R", str(NOBODY), folder], check=True)
        places = {"HOME": folder, "XDG_RUNTIME_DIR": folder, "XDG_CONFIG_HOME": folder / "config"}
        own = {"PATH": "/usr/bin:/usr/sbin", **places}
        socket = folder / "libvirt/libvirt-sock"
        env = {"LIBVIRT_DEFAULT_URI": f"qemu+unix:///session?socket={socket}"}
        with _running(["/usr/sbin/libvirtd"], env=own, **user) as process:
            until(socket.exists)
            virsh = {"env": own | env, "check": True, **user}
            subprocess.run(["virsh", "-q", "create", folder / "domain.xml"], **virsh)
            try:
                until(StockGuest(folder, process).boots)
                yield env
            finally:
                subprocess.run(["virsh", "-q", "destroy", name], **virsh)

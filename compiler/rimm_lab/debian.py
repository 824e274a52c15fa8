"""A Debian root with systemd, on a disk image that is built once. It holds no kernel."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

from rimm_compiler.fetch.apt import Apt, run_tool
from rimm_compiler.fetch.sources import Progress, fetch_once
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_lab.tools import system_tool

_CURE = "Give a disk of your own with --disk FILE."
_PACKAGES = "systemd-sysv udev dbus kmod procps iproute2 iputils-ping nftables bpftool bpftrace"
_LEFT_OUT = ("doc", "info", "locale", "man")
_RECIPE = (
    "--variant=apt",
    f"--include={_PACKAGES}",
    "--architectures=amd64",
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in _LEFT_OUT),
    # mmdebstrap copies these from the host, and a proxy's address may hold a password.
    '--customize-hook=cd "$1/etc" && rm -f resolv.conf apt/sources.list apt/apt.conf.d/99mm*',
    '--customize-hook=echo rimm-lab >"$1/etc/hostname"',
    '--customize-hook=echo 127.0.0.1 localhost rimm-lab >"$1/etc/hosts"',
    # These spare each boot the work of a first boot, which is slow under emulation.
    '--customize-hook=touch "$1/etc/.updated" "$1/var/.updated"',
)
# Under fakeroot, any user can give files their owners. The options suit kernels from 5.10 on.
_TO_DISK = """
    mkdir root && tar -xpf root.tar -C root --numeric-owner --exclude='./dev/*' &&
    "$0" -q -t ext4 -b 4096 -m 0 -L root -E lazy_itable_init=0 -d root root.img 2G
"""


def _bootstrap(apt: Apt, suite: str, archive: Path) -> None:
    mmdebstrap = system_tool("mmdebstrap", "mmdebstrap")
    # For a user, mmdebstrap works under another user's number, which cannot enter a private cache.
    with tempfile.NamedTemporaryFile("w", prefix="rimm-apt-") as settings:
        settings.write(apt.network_settings())
        settings.flush()
        command = [mmdebstrap, *_RECIPE, f"--aptopt={settings.name}", suite, str(archive), "-"]
        done = subprocess.run(command, input=apt.sources(), capture_output=True, text=True)
    if done.returncode:
        said = "\n".join(done.stderr.strip().splitlines()[-12:])
        cure = "Unless you are root, it needs the package fakechroot or uidmap."
        raise RimmError(f"mmdebstrap failed:\n{said}", f"{cure} {_CURE}", ErrorKind.TOOL)


def debian_image(progress: Progress) -> Path:
    """The image, of this machine's own release. `root/` beside it holds the same files."""

    def fill(folder: Path) -> None:
        tools = system_tool("fakeroot", "fakeroot"), system_tool("mke2fs", "e2fsprogs")
        apt = Apt(_CURE)
        suite = apt.codename().partition("-")[0]
        progress(f"Building a Debian {suite} root with systemd, once. It takes a few minutes")
        _bootstrap(apt, suite, folder / "root.tar")
        run_tool([tools[0], "sh", "-c", _TO_DISK, tools[1]], folder)
        (folder / "root.tar").unlink()

    recipe = hashlib.sha256(repr((_RECIPE, _TO_DISK)).encode()).hexdigest()[:24]
    return fetch_once("lab", f"debian-{recipe}", fill) / "root.img"

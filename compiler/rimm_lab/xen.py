"""Xen in the lab: fetching it, and the EFI system partition that boots it with a dom0."""

import shutil
from pathlib import Path

from rimm_compiler.fetch.apt import Apt
from rimm_compiler.fetch.sources import Progress, fetch_once
from rimm_compiler.loading import load_target
from rimm_compiler.os.xen.image import is_xen_efi
from rimm_compiler.target.files import map_file
from rimm_dsl.errors import ErrorKind, RimmError

# Under emulation, Xen or its dom0 hangs with any of these features.
EMULATED_CPU = "max,la57=off,svm=off,smap=off,pks=off,pku=off"
_OPTIONS = "console=com1 com1=115200,8n1 loglvl=warning noreboot no_timer_check"


def fetch_xen(progress: Progress = lambda _: None) -> Path:
    """Debian's `xen.efi`. Its symbols lie beside it, in `xen.efi.map`."""

    def fill(folder: Path) -> None:
        apt = Apt("Give Xen with --kernel xen.efi --symbols xen.efi.map.")
        package = apt.newest(r"xen-hypervisor-\d+\.\d+-amd64")
        progress(f"Fetching {package}")
        for name, suffix in ((package, ".efi"), (f"{package}-dbg", ".efi.map")):
            root = apt.unpack(name, folder)
            next(root.rglob(f"xen-*{suffix}")).rename(folder / f"xen{suffix}")
            shutil.rmtree(root)
        (folder / "package.deb").unlink()

    return fetch_once("kernels", "xen", fill) / "xen.efi"


def is_xen(image: Path) -> bool:
    """Whether `image` is Xen as an EFI program."""
    return not image.is_dir() and is_xen_efi(map_file(image))


def check_dom0(kernel: Path) -> None:
    """A kernel that is built only to be a guest would boot under Xen, and never find a device."""
    if "xen_init_vga" not in load_target(kernel).symbols:
        cure = "Give a generic kernel, not a cloud one, or leave out --dom0."
        raise RimmError(f"{kernel} is not built to be Xen's dom0", cure, ErrorKind.UNSUPPORTED)


def partition(xen: Path, dom0: Path, initramfs: bytes, command_line: str) -> dict[str, bytes]:
    """The partition's files. Xen reads the configuration that is named as its program is."""
    # Xen owns the first serial port, and passes dom0's console on to it.
    command_line = command_line.replace("console=ttyS0", "console=hvc0", 1)
    settings = [
        "[global]",
        "default=lab",
        "[lab]",
        f"options={_OPTIONS}",
        f"kernel=vmlinuz {command_line}",
        "ramdisk=initrd",
    ]
    files = {
        "BOOTX64.EFI": xen.read_bytes(),
        "BOOTX64.cfg": "".join(f"{line}\n" for line in settings).encode(),
        "vmlinuz": dom0.read_bytes(),
        "initrd": initramfs,
    }
    return {f"EFI/BOOT/{name}": content for name, content in files.items()}

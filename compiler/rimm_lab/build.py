"""Turns a user's choices into the machine that `rimmd lab` boots."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from rimm_compiler.fetch.sources import Progress, fetch_kernel, fetch_once
from rimm_compiler.loading import kernel_files
from rimm_compiler.os.linux.image.bzimage import is_bzimage
from rimm_compiler.target import KernelFiles
from rimm_compiler.target.files import map_file
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware.agent import build_agent
from rimm_firmware.tools import require
from rimm_lab import xen
from rimm_lab.initramfs import Entry, archive, copied, data, initramfs, program
from rimm_lab.machine import Machine
from rimm_lab.module_disk import ModuleDisk, module_disk
from rimm_lab.root_disk import handing_over, root_disk

QEMU = "qemu-system-x86_64"
# An emulator on a busy host keeps bad time, which a kernel would take for broken timers.
_COMMAND_LINE = "console=ttyS0 quiet no_timer_check tsc=reliable cryptomgr.notests"
_DOM0 = "6.1-generic"
_MAX_COMMAND_LINE = 1500
_FLASH_SIZES = range(1 << 20, (8 << 20) + 1, 4096)


def _copies(specifications: Sequence[str]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for specification in specifications:
        source, colon, place = specification.rpartition(":/")
        path = Path(source if colon else specification)
        destination = PurePosixPath("/", place) if colon else PurePosixPath("/root", path.name)
        entries.update(copied(path, destination))
    return entries


def _drivers(disk: ModuleDisk | None) -> dict[str, Entry]:
    paths = disk.drivers if disk else []
    drivers = {f"lib/boot/{path.name}": data(path.read_bytes()) for path in paths}
    return drivers | {
        "etc/disk-drivers": data("".join(f"/{name}\n" for name in drivers).encode()),
        "etc/has-modules": data(b"yes" if disk else b""),
    }


def _agent() -> dict[str, Entry]:
    require("swtpm", "swtpm")
    return {"bin/rimm-agent": program(build_agent().read_bytes())}


def _cached(files: dict[str, bytes]) -> Path:
    """A cache folder with these files, named by their content."""
    digest = hashlib.sha256()
    for name, content in files.items():
        digest.update(name.encode() + hashlib.sha256(content).digest())

    def fill(folder: Path) -> None:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    return fetch_once("lab", f"boot-{digest.hexdigest()[:24]}", fill)


def gold_flash(firmware: Path) -> Path:
    """A copy in the cache, so that a node resets to this image whatever becomes of the file."""
    if not firmware.is_file() or firmware.stat().st_size not in _FLASH_SIZES:
        raise RimmError(
            f"{firmware} is not a flash image", "Make one with `rimm firmware build -o FILE`."
        )
    return _cached({"flash.fd": firmware.read_bytes()}) / "flash.fd"


def _bootable(kernel: Path, modules: Path | None) -> KernelFiles:
    files = kernel_files(kernel, modules)
    if not is_bzimage(map_file(files.image)):
        raise RimmError(
            f"{kernel} is not a kernel that the firmware can boot",
            "Give a bzImage (vmlinuz), a UKI, a package or root that holds one, or xen.efi.",
            ErrorKind.UNSUPPORTED,
        )
    return files


def with_kernel(
    described: dict[str, Any], kernel: Path, modules: Path | None, progress: Progress
) -> dict[str, Any]:
    """A running node's machine with another kernel. Its command line and its files stay."""
    boot = described["boot"]
    if boot["kind"] != "linux" or xen.is_xen(kernel):
        raise RimmError(
            "only one Linux kernel can take the place of another",
            "Use `rimm lab down` and `rimm lab up`.",
            ErrorKind.UNSUPPORTED,
        )
    files = _bootable(kernel, modules)
    for_kmod = bool(described.get("disk"))
    disk = module_disk(files, progress, for_kmod=for_kmod) if files.module_files else None
    # The kernel unpacks one archive after the other, and a later file replaces an earlier one.
    drivers = archive(_drivers(disk))
    root = Path(boot["initramfs"]).read_bytes() + drivers
    parts = {"kernel": files.image.read_bytes(), "initramfs": root}
    folder = _cached(parts)
    boot = boot | {name: str(folder / name) for name in parts}
    return described | {"boot": boot, "modules": str(disk.image) if disk else None}


def describe_machine(machine: Machine, progress: Progress) -> dict[str, Any]:
    """Build what the guest needs. Returns `rimmd lab up --machine`'s JSON, less its firmware."""
    if not shutil.which(QEMU):
        raise RimmError(
            f"{QEMU} is not installed",
            "Install qemu-system-x86, or run ./dev setup.",
            ErrorKind.TOOL,
        )
    if machine.kvm and not os.access("/dev/kvm", os.R_OK | os.W_OK):
        raise RimmError("KVM is not available to this user", "Leave out --kvm.", ErrorKind.DENIED)
    if len(machine.append) > _MAX_COMMAND_LINE or not machine.append.isprintable():
        raise RimmError(
            f"--append is over the limit of one line of {_MAX_COMMAND_LINE} characters",
            "Shorten it.",
            ErrorKind.LIMIT,
        )
    on_xen = xen.is_xen(machine.kernel)
    if machine.dom0 and not on_xen:
        raise RimmError(f"{machine.kernel} is not xen.efi, so it has no dom0", "Leave out --dom0.")
    if machine.in_band and on_xen:
        raise RimmError(
            "the lab cannot run the agent under Xen", "Leave out --in-band.", ErrorKind.UNSUPPORTED
        )
    if machine.dom0:
        xen.check_dom0(machine.dom0)
    linux = (machine.dom0 or fetch_kernel(_DOM0, progress)) if on_xen else machine.kernel
    files = _bootable(linux, machine.modules)
    copies = _copies(machine.copies) | (_agent() if machine.in_band else {})
    own_root = root_disk(machine, progress)
    disk = module_disk(files, progress, for_kmod=bool(own_root)) if files.module_files else None
    root = initramfs((handing_over(machine, copies) if own_root else copies) | _drivers(disk))
    line = f"{_COMMAND_LINE} {machine.append}".strip()
    if on_xen:
        folder = _cached(xen.partition(machine.kernel, files.image, root, line))
        boot = {"kind": "partition", "folder": str(folder)}
    else:
        parts = {"kernel": files.image.read_bytes(), "initramfs": root}
        folder = _cached(parts)
        boot = {"kind": "linux", "append": line, **{name: str(folder / name) for name in parts}}
    emulated = xen.EMULATED_CPU if on_xen else "max"
    return {
        "boot": boot,
        "modules": str(disk.image) if disk else None,
        "disk": own_root,
        "cpu": machine.cpu or ("host" if machine.kvm else emulated),
        "cpus": machine.cpus,
        "memory_mib": machine.memory_mib,
        "kvm": machine.kvm,
        "boot_timeout_s": machine.boot_timeout_s,
        "qemu_arguments": list(machine.qemu_arguments),
        "in_band": machine.in_band,
    }

"""The disk that holds a guest's root, if that is not the initramfs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from rimm_compiler.fetch.sources import Progress
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware.tools import require
from rimm_lab.debian import debian_image
from rimm_lab.initramfs import Entry, script
from rimm_lab.machine import Image, Machine

_QCOW2 = b"QFI\xfb"
_SECTOR = 512


def _described(disk: Path) -> dict[str, str]:
    cure = "Give a raw or qcow2 image. `qemu-img convert` makes one from other formats."
    if not disk.is_file():
        raise RimmError(f"there is no disk image {disk}", cure, ErrorKind.NOT_FOUND)
    if not os.access(disk, os.R_OK):
        raise RimmError(f"{disk} cannot be read", "Check its permissions.", ErrorKind.DENIED)
    with disk.open("rb") as file:
        start = file.read(_SECTOR)
    if len(start) < _SECTOR:
        raise RimmError(f"{disk} is too short to be a disk image", cure)
    return {"image": str(disk.resolve()), "format": "qcow2" if start[:4] == _QCOW2 else "raw"}


def root_disk(machine: Machine, progress: Progress) -> dict[str, str] | None:
    """The disk's part of the machine's description."""
    if machine.image not in get_args(Image):
        raise RimmError(f"the lab has no image {machine.image!r}", "Choose busybox or debian.")
    if machine.disk and machine.image == "debian":
        raise RimmError("--image and --disk each name a root", "Leave one of them out.")
    if not machine.disk and machine.image == "busybox":
        return None
    require("qemu-img", "qemu-utils")
    return _described(machine.disk or debian_image(progress))


def handing_over(machine: Machine, copies: Mapping[str, Entry]) -> dict[str, Entry]:
    """What the initramfs needs to put `copies` on the disk's root, and to start its init."""
    workload = {"usr/local/bin/rimm-workload": script("workload.sh")}
    files = (workload if machine.image == "debian" else {}) | dict(copies)
    scripts = {f"lib/rimm/{name}": script(name) for name in ("disk.sh", "booted.sh")}
    return scripts | {f"copies/{name}": entry for name, entry in files.items()}

"""The files that make up a kernel, found without reading its symbols."""

import hashlib
import mmap
import os
import stat
import struct
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rimm_compiler.fetch.sources import fetch_once
from rimm_compiler.os.linux.modules import find_module_files, module_info, read_module
from rimm_compiler.target import deb
from rimm_compiler.target.compression import MAX_ON_DISK
from rimm_compiler.target.elf import Elf, c_string
from rimm_compiler.target.image import FORMS, is_bzimage, read_image
from rimm_dsl.errors import RimmError

_SYSTEM_MODULES = Path("/lib/modules")


@dataclass(frozen=True)
class KernelFiles:
    image: Path
    release: str
    modules_dir: Path | None

    @cached_property
    def module_files(self) -> dict[str, Path]:
        return find_module_files(self.modules_dir) if self.modules_dir else {}


def map_file(path: Path) -> mmap.mmap:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise RimmError(f"{path} is not a file", FORMS)
        if not status.st_size:
            raise RimmError(f"{path} is empty", "Copy or download the file again.")
        if status.st_size > MAX_ON_DISK:
            raise RimmError(
                f"{path} is over the limit of 2 GiB for a kernel image",
                "Give the bzImage, or a vmlinux without debug information (strip -g).",
            )
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        cure = "Copy it to a place where you can read it." if os.path.lexists(path) else FORMS
        raise RimmError(f"cannot read {path}: {error.strerror}", cure) from error


def image_file(kernel: Path) -> Path:
    """`kernel` itself, or the image in it if it is a package."""
    data = map_file(kernel)
    if data[: len(deb.MAGIC)] != deb.MAGIC:
        return kernel
    digest = hashlib.sha256(data).hexdigest()[:32]
    return fetch_once("packages", digest, lambda folder: deb.unpack(kernel, folder)) / "vmlinuz"


def kernel_files(kernel: Path | str, modules: Path | str | None = None) -> KernelFiles:
    image = image_file(Path(kernel))
    data = map_file(image)
    if is_bzimage(data):
        release = c_string(data, 0x200 + struct.unpack_from("<H", data, 0x20E)[0]).split(" ")[0]
    else:
        banners = read_image(data, str(kernel)).banners()
        release = banners[-1][1].decode() if banners else ""
    return KernelFiles(image, release, modules_folder(image, release, modules))


def modules_folder(image: Path, release: str, given: Path | str | None) -> Path | None:
    """The folder given, or else one that plainly belongs to the image."""
    if given is None:
        beside = image.absolute().parent
        roots = (beside / "modules", beside.parent / "lib/modules", _SYSTEM_MODULES)
        folders = (beside / "modules", *(root / release for root in roots))
        return next((f for f in folders if release and _built_for(f) == release), None)
    folder = Path(given)
    if not folder.is_dir():
        raise RimmError(f"{folder} is not a folder", "Give --modules the folder of the .ko files.")
    for inner in (folder / release, folder / "lib/modules" / release):
        folder = inner if inner.is_dir() else folder
    if (built_for := _built_for(folder)) not in (None, release):
        raise RimmError(
            f"the modules in {folder} are built for {built_for}, and the kernel is {release}",
            f"Give --modules this kernel's own folder, such as /lib/modules/{release}.",
        )
    return folder


def _built_for(folder: Path) -> str | None:
    """The release of the first sound module in `folder`."""
    for path in folder.rglob("*.ko*"):
        try:
            return module_info(Elf(read_module(path), str(path))).get("vermagic", "").split(" ")[0]
        except RimmError:
            continue
    return None

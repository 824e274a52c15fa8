"""From what a user names (images, packages, folders) to kernels and their modules.

Each thing is known by its content. An image is one kernel, wherever it lies. A package with only
modules belongs to the kernel that they are built for.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rimm_compiler import inputs
from rimm_compiler.fetch.sources import fetch_once
from rimm_compiler.os.linux.image import bzimage, uki, vmlinux
from rimm_compiler.os.linux.image.packages import Package, unpacked
from rimm_compiler.os.linux.modules import find_module_files, module_info, read_module
from rimm_compiler.target import KernelFiles
from rimm_compiler.target.archives import is_archive
from rimm_compiler.target.compression import MAX_ON_DISK
from rimm_compiler.target.elf import Elf
from rimm_compiler.target.files import map_file, unreadable
from rimm_compiler.target.image import FORMS
from rimm_dsl.errors import ErrorKind, RimmError

_MODULE_ROOTS = ("lib/modules", "usr/lib/modules")
_SYSTEM_MODULES = Path("/lib/modules")
# Where a root keeps its kernels. UKIs are used only if it has no plain image.
PLACES = (
    ("*", "boot/*", *(f"{root}/*/vmlinu[xz]*" for root in _MODULE_ROOTS)),
    ("EFI/Linux/*", "efi/EFI/Linux/*", "boot/EFI/Linux/*", "boot/efi/EFI/Linux/*"),
)
_LEVELS_BELOW_A_ROOT = 5


class LinuxFiles(KernelFiles):
    @cached_property
    def module_files(self) -> dict[str, Path]:
        return find_module_files(self.modules_dir) if self.modules_dir else {}


@dataclass
class Found:
    """`image` is the file that boots, and `origin` the user's file, which may be or hold it."""

    image: Path
    origin: Path
    packaged_modules: list[Path] = field(default_factory=list)

    @cached_property
    def release(self) -> str:
        return vmlinux.release_of(map_file(self.image), str(self.origin))


def find_kernels(paths: Sequence[Path]) -> list[Found]:
    """The kernels among `paths`, in order, each with the modules of every package given."""
    kernels: list[Found] = []
    packages: list[Package] = []
    for path in paths:
        if path.is_dir():
            kernels.append(_in_folder(path))
        elif not is_archive(map_file(path)):
            kernels.append(Found(_plain_image(path, path), path))
        else:
            packages.append(package := unpacked(path))
            kernels += _only_one(_in_package(package), path)
    for package in packages:
        owners = [kernel for kernel in kernels if _give_modules(package, kernel)]
        if owners or package.images:
            continue
        if kernels and package.module_folders:
            raise _of_another_kernel(package, kernels)
        # A kernel's set may have a package that only depends on the others, and holds nothing.
        if not any(kernel.release and kernel.release in package.path.name for kernel in kernels):
            raise _no_image(package)
    return kernels


def find_kernel(paths: Sequence[Path]) -> Found:
    kernels = _distinct(find_kernels(paths))
    if len(kernels) != 1:
        names = " and ".join(str(kernel.origin) for kernel in kernels)
        cause = f"{names} are {len(kernels)} kernels" if kernels else "no kernel is given"
        cure = "Give one image or package, with any further packages of its modules."
        raise RimmError(f"{cause}, and one is needed here", cure)
    return kernels[0]


def as_one_path(kernel: Found) -> Path:
    """A path that stands for this kernel with all its packages."""
    if all(folder.parents[1] == kernel.image.parents[1] for folder in kernel.packaged_modules):
        return kernel.origin
    image = map_file(kernel.image)

    def fill(folder: Path) -> None:
        (folder / "vmlinuz").write_bytes(image)
        (folder / "modules").symlink_to(os.path.relpath(_merged(kernel.packaged_modules), folder))

    name = _digest([hashlib.sha256(image).hexdigest(), *map(str, kernel.packaged_modules)])
    return fetch_once("packages", f"kernel-{name}", fill) / "vmlinuz"


def modules_folder(kernel: Found, release: str, given: Path | None) -> Path | None:
    """The modules given, or else those that came with the image, or that plainly belong to it."""
    if given is not None:
        return _given_modules(kernel, release, given)
    if not release:
        return None
    folders = list(kernel.packaged_modules)
    for package in map(unpacked, _module_packages_beside(kernel, release)):
        folders += _folders_for(package, release)
    if any(map(_built_for, folders)):
        return _merged(folders)
    return next(
        (x for x in _folders_near(kernel.origin, release) if _built_for(x) == release), None
    )


def _plain_image(path: Path, origin: Path) -> Path:
    """`path` itself, or the image in it if it is a UKI."""
    if not uki.is_uki(data := map_file(path)):
        return path
    image = uki.kernel_in(data, str(origin))
    if not bzimage.is_bzimage(image):
        raise RimmError(f"{origin} is a UKI, but its .linux section holds no x86 kernel", FORMS)

    def fill(folder: Path) -> None:
        (folder / "vmlinuz").write_bytes(image)

    return fetch_once("packages", f"uki-{hashlib.sha256(image).hexdigest()[:32]}", fill) / "vmlinuz"


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(1 << 16)
    except OSError as error:
        raise unreadable(path, error, FORMS) from error


def boots(path: Path) -> bool:
    start = _start(path)
    return uki.is_uki(start) or (bzimage.is_bzimage(start) and bool(bzimage.release_of(start)))


def _in_package(package: Package) -> list[Found]:
    """Those that boot, if there are any: some packages add a vmlinux of the same kernel."""
    images = list(filter(boots, package.images)) or package.images[:1]
    return [Found(_plain_image(image, package.path), package.path) for image in images]


def _distinct(kernels: list[Found]) -> list[Found]:
    """Copies of one image count once."""
    if len(kernels) < 2:
        return kernels
    first: dict[bytes, Found] = {}
    for kernel in kernels:
        first.setdefault(hashlib.sha256(map_file(kernel.image)).digest(), kernel)
    return list(first.values())


def _only_one(kernels: list[Found], holder: Path) -> list[Found]:
    if len(kernels := _distinct(kernels)) > 1:
        names = "".join(f"\n  {kernel.release}  {kernel.origin}" for kernel in kernels)
        cure = "Give the image or the package of the one that you mean."
        raise RimmError(f"{holder} holds {len(kernels)} kernels:{names}", cure)
    return kernels


def files_in(folder: Path, patterns: Iterable[str]) -> list[Path]:
    """A root's absolute links lead out of it, to this machine's own files. Those do not count."""
    found = (path for pattern in patterns for path in sorted(folder.glob(pattern)))
    inside = folder.resolve()
    return [
        path
        for path in found
        if path.is_file()
        and path.resolve().is_relative_to(inside)
        and (os.access(path, os.R_OK) or path.name.startswith("vmlinu"))
    ]


def _packages_in(folder: Path) -> list[Package]:
    files = (path for path in files_in(folder, ["*"]) if 0 < path.stat().st_size <= MAX_ON_DISK)
    return [unpacked(path) for path in files if is_archive(map_file(path))]


def _in_folder(folder: Path) -> Found:
    """The one kernel in an unpacked root, or in a folder of images or packages."""
    inputs.note_unknown()
    for patterns in PLACES:
        if images := list(filter(boots, files_in(folder, patterns))):
            return _only_one([Found(_plain_image(x, x), x) for x in images], folder)[0]
    packages = _packages_in(folder)
    packaged = [found for package in packages for found in _in_package(package)]
    bootable = [found for found in packaged if boots(found.image)]
    bare = [Found(x, x) for x in files_in(folder, ("vmlinux", "boot/vmlinu[xz]-*"))]
    if not (kernels := _only_one(bootable or packaged or bare, folder)):
        raise RimmError(
            f"{folder} is a folder with no kernel in it",
            "Give the image itself, or a folder with an image or packages in it, "
            "or with an image in its boot/ or usr/lib/modules/RELEASE/.",
            ErrorKind.NOT_FOUND,
        )
    for package in packages:
        _give_modules(package, kernels[0])
    return kernels[0]


def _folders_for(package: Package, release: str) -> list[Path]:
    return [folder for folder in package.module_folders if _release_of(folder) == release]


def _release_of(packaged: Path) -> str:
    """A folder with no module in it, but only their list, has just its name to go by."""
    return _built_for(packaged) or packaged.name


def _give_modules(package: Package, kernel: Found) -> bool:
    folders = _folders_for(package, kernel.release) if package.module_folders else []
    kernel.packaged_modules += [x for x in folders if x not in kernel.packaged_modules]
    return bool(folders)


def _no_image(package: Package) -> RimmError:
    cure = (
        "Give the package with a release in its name, such as linux-image-6.1.0-18-amd64 or "
        "kernel-core-5.14.0-427.el9. Some packages only depend on that one."
    )
    if folders := package.module_folders:
        cure = (
            f"It has the modules of {_release_of(folders[0])}. Add a --kernel with the package of "
            "that image, such as linux-binary-*, linux-image-* or kernel-core-*."
        )
    return RimmError(f"{package.path} holds no kernel image", cure, ErrorKind.NOT_FOUND)


def _of_another_kernel(package: Package, kernels: Sequence[Found]) -> RimmError:
    releases = " or ".join(kernel.release for kernel in kernels)
    return _other_release(package.path, _release_of(package.module_folders[0]), releases)


def _other_release(holder: Path, built_for: str, release: str) -> RimmError:
    return RimmError(
        f"the modules in {holder} are built for {built_for}, and the kernel is {release}",
        f"Give this kernel's own modules: their package, or /lib/modules/{release}.",
    )


def _module_packages_beside(kernel: Found, release: str) -> Iterator[Path]:
    """Those of a split package that were saved with it. Their names spare opening all others."""
    if kernel.origin != kernel.image and is_archive(map_file(kernel.origin)):
        inputs.note(kernel.origin.parent)
        for path in files_in(kernel.origin.parent, ["*modules*"]):
            if release in path.name and path.name.endswith(kernel.origin.suffix):
                yield path


def _folders_near(origin: Path, release: str) -> Iterator[Path]:
    for beside in dict.fromkeys((origin.absolute().parent, origin.resolve().parent)):
        yield from (beside / "modules", beside / "modules" / release)
        if beside.name == release:
            yield beside
        for root in (beside, *beside.parents)[:_LEVELS_BELOW_A_ROOT]:
            yield from (root / place / release for place in _MODULE_ROOTS)
    yield _SYSTEM_MODULES / release


def _given_modules(kernel: Found, release: str, given: Path) -> Path:
    cure = "Give --modules the folder of the .ko files, or their package."
    if not given.is_dir():
        if not is_archive(map_file(given, cure)):
            raise RimmError(f"{given} is neither a folder nor a package", cure)
        packages = [unpacked(given)]
        if not packages[0].module_folders:
            raise RimmError(f"{given} holds no modules", cure, ErrorKind.NOT_FOUND)
    else:
        inner = [given / place / release for place in (*_MODULE_ROOTS, "")]
        inputs.note(*inner)
        folder = next((path for path in inner if path.is_dir()), given)
        if (built_for := _built_for(folder)) == release:
            return folder
        if built_for is not None:
            raise _other_release(folder, built_for, release)
        if not (packages := [x for x in _packages_in(folder) if x.module_folders]):
            return folder
    if not (folders := [x for package in packages for x in _folders_for(package, release)]):
        raise _other_release(given, _release_of(packages[0].module_folders[0]), release)
    return _merged([*kernel.packaged_modules, *folders])


def _built_for(folder: Path) -> str | None:
    """The release of the first sound module in `folder`."""
    inputs.note_tree(folder)
    for path in folder.rglob("*.ko*"):
        try:
            return module_info(Elf(read_module(path), str(path))).get("vermagic", "").split(" ")[0]
        except RimmError:
            continue
    return None


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256(repr(sorted(parts)).encode()).hexdigest()[:32]


def _merged(folders: Sequence[Path]) -> Path:
    """One folder with the modules of all these packages."""
    if len(distinct := sorted(set(folders))) == 1:
        return distinct[0]

    def fill(merged: Path) -> None:
        for folder in distinct:
            for path in filter(Path.is_file, folder.rglob("*")):
                link = merged / path.relative_to(folder)
                link.parent.mkdir(parents=True, exist_ok=True)
                if not link.is_symlink():
                    link.symlink_to(path)

    return fetch_once("packages", f"modules-{_digest(map(str, distinct))}", fill)

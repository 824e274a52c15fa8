"""All the kernels in a folder, where each may be in any form that `finding` knows."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rimm_compiler.os.linux.image import finding
from rimm_compiler.os.linux.image.packages import Package, unpacked
from rimm_compiler.os.linux.modules import find_module_files
from rimm_compiler.target.archives import is_archive
from rimm_compiler.target.files import map_file, unreadable
from rimm_dsl.errors import RimmError

_DEEPEST = 3
_ROOT_MARKS = ("boot", "lib/modules", "usr/lib/modules", "EFI/Linux")
# A file with such a name is meant as a kernel, so it is a problem if it is none.
_KERNEL_NAMES = ("vmlinu[xz]*", "bzImage*", "xen-syms*", "*.deb", "*.rpm", "*.pkg.tar.*")
_NOT_KERNELS = (".*", "*.sig", "*.asc", "*.hmac", "*.sha256", "*.map", "*.ko", "*.ko.*")


@dataclass(frozen=True)
class Listed:
    """`kernel` stands for `file` and its packages. `fingerprint` changes if any of those does."""

    release: str
    file: Path
    kernel: Path
    modules: int
    image_id: str
    fingerprint: str


@dataclass
class Listing:
    kernels: list[Listed] = field(default_factory=list)
    problems: list[RimmError] = field(default_factory=list)

    @contextmanager
    def trying(self, path: Path) -> Iterator[None]:
        """One bad file keeps no other from being used."""
        try:
            yield
        except RimmError as error:
            self.problems.append(error)
        except OSError as error:
            self.problems.append(unreadable(path, error, "Check its permissions."))


def list_kernels(folder: Path) -> Listing:
    """Each image once. Those with modules come first, as more of them can be verified."""
    listing = Listing()
    try:
        _read(folder.absolute(), listing, _DEEPEST)
    except OSError as error:
        raise unreadable(folder, error, "Give a folder of kernels.") from error
    first: dict[str, Listed] = {}
    for kernel in sorted(listing.kernels, key=lambda kernel: not kernel.modules):
        first.setdefault(kernel.image_id, kernel)
    return Listing(list(first.values()), listing.problems)


def _named(path: Path, patterns: tuple[str, ...]) -> bool:
    return any(map(Path(path.name).match, patterns))


def _read(folder: Path, listing: Listing, depth: int) -> None:
    entries = sorted(path for path in folder.iterdir() if not _named(path, _NOT_KERNELS))
    files = [path for path in entries if path.is_file()]
    is_root = any((folder / mark).is_dir() for mark in _ROOT_MARKS)
    if is_root:
        inner = finding.files_in(folder, [x for patterns in finding.PLACES for x in patterns])
        files += [path for path in inner if path not in files and not _named(path, _NOT_KERNELS)]
    _read_files(files, listing)
    for path in entries if depth and not is_root else ():
        if path.is_dir():
            with listing.trying(path):
                _read(path, listing, depth - 1)


def _read_files(files: list[Path], listing: Listing) -> None:
    """A package that has only modules serves the kernel of that release among these files."""
    found: list[finding.Found] = []
    of_modules: list[Package] = []
    for path in files:
        with listing.trying(path):
            if path.stat().st_size and is_archive(map_file(path)):
                if (package := unpacked(path)).images:
                    found += _with_releases(path)
                else:
                    of_modules.append(package)
            elif _named(path, _KERNEL_NAMES) or finding.boots(path):
                found += _with_releases(path)
    builds = {(x.release, _digest(x.image)) for x in found if finding.boots(x.image)}
    builds_of = Counter(release for release, _ in builds)
    for kernel in found:
        # A debug package has a vmlinux of the kernel that boots.
        if finding.boots(kernel.image) or not builds_of[kernel.release]:
            with listing.trying(kernel.origin):
                own = [x.path for x in of_modules if _has_modules_of(x, kernel.release)]
                if own and builds_of[kernel.release] > 1:
                    raise _ambiguous(kernel, own[0])
                listing.kernels.append(_listed(finding.find_kernel([kernel.origin, *own])))


def _with_releases(path: Path) -> list[finding.Found]:
    """Reading its release shows that a file is a kernel at all. Only Xen's has none."""
    kernels = finding.find_kernels([path])
    return [kernel for kernel in kernels if kernel.release or path.name.startswith("xen")]


def _has_modules_of(package: Package, release: str) -> bool:
    return any(folder.name == release for folder in package.module_folders)


def _ambiguous(kernel: finding.Found, modules: Path) -> RimmError:
    return RimmError(
        f"{kernel.origin} is one of several builds of {kernel.release}, and {modules.name} may "
        "be for another",
        "Put each build in a folder of its own, with its packages of modules.",
    )


def _digest(image: Path) -> str:
    return hashlib.sha256(map_file(image)).hexdigest()


def _listed(found: finding.Found) -> Listed:
    folder = finding.modules_folder(found, found.release, None)
    modules = sorted(find_module_files(folder).values()) if folder else []
    facts = [(str(path), (info := path.stat()).st_size, info.st_mtime_ns) for path in modules]
    image_id = _digest(found.image)
    fingerprint = hashlib.sha256(repr([image_id, facts]).encode()).hexdigest()[:32]
    kernel = finding.as_one_path(found)
    return Listed(found.release, found.origin, kernel, len(modules), image_id, fingerprint)

"""Builds a Target from a kernel's files, once, and keeps it in the cache.

Every file is known by its content, which also says whether it is Linux or Xen.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import astuple
from functools import cache
from pathlib import Path

from rimm_compiler.os.linux import kallsyms
from rimm_compiler.os.linux.image import bzimage, external_types, finding, vmlinux
from rimm_compiler.os.linux.image.target import LinuxTarget
from rimm_compiler.os.xen import image as xen
from rimm_compiler.paths import cache_dir
from rimm_compiler.target import KernelFiles, Target, btf, pe, symbol_file
from rimm_compiler.target.elf import Bytes
from rimm_compiler.target.files import map_file
from rimm_compiler.target.image import FORMS, Image
from rimm_compiler.target.store import Stored, cached, sources_digest
from rimm_compiler.target.symbols import Entry, SymbolTable, elf_entries
from rimm_dsl.errors import ErrorKind, RimmError

PathLike = Path | str
# One file or folder, or all the packages of one kernel.
Kernel = PathLike | Sequence[PathLike]
# All that a Target, or what is cached under its key, depends on.
_SOURCES = (
    "loading.py",
    "target",
    "os/linux/image",
    "os/linux/kallsyms.py",
    "os/linux/modules.py",
    "os/xen/image.py",
)


def load_target(
    kernel: Kernel,
    symbols: PathLike | None = None,
    modules: PathLike | None = None,
    types: PathLike | None = None,
) -> Target:
    """The Target of an image, a UKI, packages or an unpacked root, or of Xen's ELF, EFI or map.

    `symbols` is a System.map or a saved /proc/kallsyms. `modules` is a folder or a package of
    `.ko` files, by default those that came with the image. `types` is BTF or a debug vmlinux.
    """
    found = finding.find_kernel(_paths(kernel))
    data = map_file(found.image)
    listing = None if symbols is None else symbol_file.read(Path(symbols))
    digest = hashlib.sha256(data).hexdigest()
    extra = "" if listing is None else hashlib.sha256(listing).hexdigest()[:16]
    key = "-".join(filter(None, (digest[:32], extra, _code_digest())))
    stored = cached(
        cache_dir("targets") / f"{key}.target",
        lambda: read_target(data, str(found.origin), digest, listing, str(symbols)),
    )
    release = stored.facts["release"]
    if stored.facts["os"] == "xen":
        if types is not None:
            cause = "--types is for Linux, and this is Xen"
            raise RimmError(cause, "Leave it out.", ErrorKind.UNSUPPORTED)
        return xen.XenTarget(key, stored, KernelFiles(found.image, release))
    folder = finding.modules_folder(found, release, _path(modules))
    target = LinuxTarget(key, stored, finding.LinuxFiles(found.image, release, folder))
    return target if types is None else _with_types(target, stored, Path(types))


def kernel_files(kernel: Kernel, modules: PathLike | None = None) -> KernelFiles:
    """The image and the modules of a Linux kernel, found without reading its symbols."""
    found = finding.find_kernel(_paths(kernel))
    folder = finding.modules_folder(found, found.release, _path(modules))
    return finding.LinuxFiles(found.image, found.release, folder)


def separate_kernels(paths: Sequence[PathLike]) -> list[Path]:
    """One path for each kernel among `paths`, where a package of modules has joined its kernel."""
    return [finding.as_one_path(found) for found in finding.find_kernels(_paths(paths))]


def one_kernel(paths: Sequence[PathLike]) -> Path:
    """One path that stands for an image or a package, and for any further packages of modules."""
    return finding.as_one_path(finding.find_kernel(_paths(paths)))


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)


def _paths(kernel: Kernel) -> list[Path]:
    return [Path(kernel)] if isinstance(kernel, Path | str) else [Path(path) for path in kernel]


@cache
def _code_digest() -> str:
    return sources_digest(*(Path(__file__).parent / name for name in _SOURCES))


def _with_types(target: LinuxTarget, stored: Stored, path: Path) -> LinuxTarget:
    """An image's own types stay, as those of its modules build on them."""
    key = f"{target.key}-{hashlib.sha256(map_file(path, external_types.CURE)).hexdigest()[:16]}"
    types = cached(
        cache_dir("targets") / f"{key}.types",
        lambda: Stored({}, _type_tables(external_types.read_types(path, target))),
    )
    if not target.has_types:
        target = LinuxTarget(key, Stored(stored.facts, stored.tables | types.tables), target.files)
        external_types.check_against_modules(path, target)
    return target


def _type_tables(content: bytes) -> dict[str, memoryview]:
    index = btf.index_types(content).tobytes() if content else b""
    return {"btf": memoryview(content), "btf_index": memoryview(index)}


def _read_image(data: Bytes, what: str) -> Image:
    data = vmlinux.expanded(data, what)
    xen.refuse_boot_wrapper(data, what)
    if data[:2] == pe.MAGIC and not bzimage.is_bzimage(data):
        bzimage.refuse_other_architectures(data, what)
        return xen.read_efi(data, what)
    return vmlinux.read_image(data, what)


def _read(data: Bytes, what: str, listing: bytes | None, source: str) -> tuple[Image, list[Entry]]:
    if symbol_file.is_symbol_file(data[:256]):
        entries = symbol_file.parse(data[:], what)
        if not xen.has_xen_symbols(entries):
            raise RimmError(
                f"{what} is a symbol file, not a kernel image",
                "Give it with --symbols, and the kernel's vmlinuz with --kernel.",
            )
        return Image(symbol_file.text_start(entries, what).address, bytearray(), []), entries
    image = _read_image(data, what)
    entries = elf_entries(image.elf) if image.elf else []
    image.elf = None
    entries = entries or kallsyms.recover(image.memory, image.link_base)
    if listing is not None:
        given = symbol_file.parse(listing, source)
        test = xen.contradiction if xen.has_xen_symbols(given) else vmlinux.contradiction
        entries = symbol_file.fit(given, source, image, entries, test)
    if not entries:
        raise RimmError(
            f"{what} has no symbols: it is stripped, and holds no kallsyms table of a known layout",
            "Give its System.map (for Xen, its map file) with --symbols.",
            ErrorKind.UNSUPPORTED,
        )
    return image, entries


def read_target(data: Bytes, what: str, digest: str, listing: bytes | None, source: str) -> Stored:
    """What a Target keeps of the image in `data`, and of the symbol file in `listing`."""
    image, entries = _read(data, what, listing, source)
    symbols = SymbolTable.of_image(entries, image.sections)
    if xen.has_xen_symbols(entries):
        os, banner, release = "xen", "", xen.release_of(image, symbols)
    elif version := vmlinux.banner_and_release(image, symbols):
        os, (banner, release) = "linux", version
    else:
        raise RimmError(f"{what} is neither Linux nor Xen", FORMS)
    ends = [s.address for s in symbols.lookup("_end")] or [s.end for s in image.sections]
    facts = {
        "id": digest,
        "os": os,
        "release": release,
        "banner": banner,
        "link_base": image.link_base,
        "size": max(ends or [int(symbols.addresses[-1])]) - image.link_base,
        "align": image.align,
        "sections": [astuple(section) for section in image.sections],
    }
    tables: dict[str, bytes | bytearray] = {
        "memory": image.memory.rstrip(b"\0"),
        "symbols": symbols.rows.tobytes(),
        "names": "\n".join(symbols.row_names).encode(),
        **{name: offsets.tobytes() for name, offsets in vars(image.relocations).items()},
    }
    views = {name: memoryview(table) for name, table in tables.items()}
    return Stored(facts, views | _type_tables(image.content(".BTF")))

"""A kernel's modules as a read-only disk: `modprobe` works, and the initramfs stays small."""

import hashlib
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from rimm_compiler.fetch.apt import run_tool
from rimm_compiler.fetch.sources import Progress, fetch_once
from rimm_compiler.os.linux.modules import module_name, read_module
from rimm_compiler.target import KernelFiles
from rimm_compiler.target.elf import Elf
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_lab.tools import system_tool

_LAYOUT = 1
# What it takes to mount the disk. Cloud kernels have all of it built in.
_DRIVERS = ("crc32c_generic", "crct10dif_generic", "crc64_rocksoft_generic", "nvme", "ext4")
_BUSYBOX_READS = (".ko", ".xz", ".gz")


class ModuleDisk(NamedTuple):
    image: Path
    drivers: list[Path]
    """The modules that must be loaded to mount it, in order."""


def mke2fs() -> str:
    return system_tool("mke2fs", "e2fsprogs")


def _load_order(names: Iterable[str], depends: Mapping[str, list[str]]) -> list[str]:
    """`names` and all that they need, each after what it needs."""
    order: list[str] = []
    seen: set[str] = set()

    def visit(name: str) -> None:
        if name in depends and name not in seen:
            seen.add(name)
            for needed in depends[name]:
                visit(needed)
            order.append(name)

    for name in names:
        visit(name)
    return order


def _stage(files: KernelFiles, tree: Path) -> list[Path]:
    """Lay out the modules with depmod's indexes. Returns the disk's own drivers."""
    depends, places, aliases = {}, {}, []
    (tree / "kernel").mkdir(parents=True)
    for name, path in files.module_files.items():
        content = read_module(path)
        elf = Elf(content, str(path))
        section = elf.section(".modinfo")
        text = elf.content(section).decode(errors="replace") if section else ""
        info = [item.partition("=")[::2] for item in text.split("\0")]
        needed = (value.split(",") for key, value in info if key == "depends")
        depends[name] = [module_name(other) for names in needed for other in names if other]
        # Aliases of hardware are most of the index, and the guest has no hardware to match.
        aliases += [f"alias {v} {name}\n" for key, v in info if key == "alias" and "*" not in v]
        as_it_is = path.suffix in _BUSYBOX_READS
        places[name] = f"kernel/{path.name if as_it_is else path.stem}"
        (tree / places[name]).write_bytes(path.read_bytes() if as_it_is else content)
    lines = []
    for name, place in places.items():
        needs = reversed(_load_order([name], depends)[:-1])
        lines.append(f"{place}:{''.join(f' {places[other]}' for other in needs)}\n")
    (tree / "modules.dep").write_text("".join(lines))
    (tree / "modules.alias").write_text("".join(aliases))
    if files.modules_dir and (builtin := files.modules_dir / "modules.builtin").exists():
        shutil.copy(builtin, tree)
    return [files.module_files[name] for name in _load_order(_DRIVERS, depends)]


def _index_for_kmod(files: KernelFiles, tree: Path) -> None:
    """Add the binary indexes that a distribution's `modprobe` reads, and BusyBox's does not."""
    # depmod wants a root and a release, and reads nothing into the release's name.
    link = tree.with_name("lib") / "modules" / "0.0"
    link.parent.mkdir(parents=True)
    link.symlink_to(tree)
    if files.modules_dir and (aliases := files.modules_dir / "modules.builtin.modinfo").exists():
        shutil.copy(aliases, tree)
    run_tool([system_tool("depmod", "kmod"), "-b", tree.parent, link.name], tree)
    shutil.rmtree(tree.with_name("lib"))


def module_disk(files: KernelFiles, progress: Progress, *, for_kmod: bool = False) -> ModuleDisk:
    """The disk for these modules, made once."""
    stats = {name: path.stat() for name, path in files.module_files.items()}
    stamps = sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items())
    key = hashlib.sha256(repr((_LAYOUT, files.release, stamps)).encode()).hexdigest()[:24]

    def fill(folder: Path) -> None:
        progress(f"Putting {len(stats)} modules on a disk for the guest")
        tree = folder / "tree"
        for number, driver in enumerate(_stage(files, tree)):
            name = driver.name.partition(".")[0]
            (folder / f"{number:02}-{name}.ko").write_bytes(read_module(driver))
        if for_kmod:
            _index_for_kmod(files, tree)
        kib = sum(path.stat().st_size // 1024 + 8 for path in tree.rglob("*")) * 11 // 10 + 8192
        options = ["-q", "-t", "ext2", "-b", "4096", "-m", "0", "-N", str(len(stats) + 64)]
        command = [mke2fs(), *options, "-d", "tree", "modules.img", f"{kib}k"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RimmError(
                f"mke2fs failed: {done.stderr.strip()}",
                "Check the cache's free space.",
                ErrorKind.TOOL,
            )
        shutil.rmtree(tree)

    folder = fetch_once("lab", f"{'kmod' if for_kmod else 'modules'}-{key}", fill)
    return ModuleDisk(folder / "modules.img", sorted(folder.glob("*.ko")))

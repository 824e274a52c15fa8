"""Builds the inert modules in out_of_tree, with the headers of a Debian kernel."""

import re
import shutil
import struct
import subprocess

from harness import SUPPORT
from rimm_compiler.fetch.apt import Apt
from rimm_compiler.paths import cache_dir, locked
from rimm_compiler.target.elf import ALLOC, SYMTAB, Elf

LIVE_PATCH_SYMBOL, LIVE_PATCH_RELOCATIONS = 0xFF20, 0x100000
BANNER = ".klp.sym.vmlinux.linux_banner,0"


def headers(release):
    """The folder from which to build. The packages are unpacked into the cache, not installed."""
    folder = cache_dir("headers", release)
    own = folder / "root/usr/src" / f"linux-headers-{release}"
    with locked(folder / "lock"):
        if not (folder / "whole").exists():
            apt = Apt("The kernel's headers are needed to build a module.")
            needs = apt.run("apt-cache", "depends", own.name)
            for package in (
                own.name,
                *re.findall(r"Depends: (linux-(?:headers|kbuild)\S+)", needs),
            ):
                apt.unpack(package, folder)
            makefile = own / "Makefile"
            makefile.write_text(makefile.read_text().replace("/usr/src", str(own.parent)))
            (folder / "whole").touch()
    return own


def build(release, folder, answer):
    """The driver's and the live patch's files. Each `answer` changes one byte of their code."""
    shutil.copytree(SUPPORT / "out_of_tree", folder)
    (folder / "Kbuild").write_text(
        f"obj-m := idle_driver.o idle_patch.o\nccflags-y := -DANSWER={answer}\n"
    )
    settings = [f"M={folder}", "KBUILD_MODPOST_WARN=1", "CONFIG_DEBUG_INFO_BTF_MODULES="]
    command = ["make", "-C", headers(release), *settings, "modules"]
    made = subprocess.run(command, capture_output=True, text=True, check=False)
    assert made.returncode == 0, made.stdout + made.stderr
    driver, patch = folder / "idle_driver.ko", folder / "idle_patch.ko"
    subprocess.run(["objcopy", "-g", driver], check=True)
    subprocess.run(["objcopy", "-g", f"--redefine-sym=linux_banner={BANNER}", patch], check=True)
    mark_for_live_patching(patch)
    return driver, patch


def mark_for_live_patching(path):
    """What kpatch's and the kernel's own tools do to a patch that uses an unexported symbol."""
    data = bytearray(path.read_bytes().replace(b".relarela.vmlinux", b".klp.rela.vmlinux"))
    file = Elf(bytes(data), path.name)
    index = file.sections.index(file.section(".klp.rela.vmlinux.text"))
    (table,) = struct.unpack_from("<Q", data, 40)
    struct.pack_into("<Q", data, table + 64 * index + 8, LIVE_PATCH_RELOCATIONS | ALLOC)
    symbols, names = file.symbols()
    number = symbols["name"].tolist().index(names.index(BANNER.encode()))
    (start,) = (section.offset for section in file.sections if section.type == SYMTAB)
    struct.pack_into("<H", data, start + 24 * number + 6, LIVE_PATCH_SYMBOL)
    path.write_bytes(data)

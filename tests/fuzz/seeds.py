"""Small valid inputs for the fuzzers in targets.py, made by the builders that the tests use."""

import runpy
import struct
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TYPES = """
struct list { struct list *next, *prev; };
typedef const volatile struct list lists[2][3];
struct item { lists links; unsigned low:3, high:9; union { int a; struct { char b; long c; }; };
              enum order { FIRST, SECOND } order; int (*call)(int); struct unknown *other; } item;
"""


def _builders(module: str) -> dict:
    return runpy.run_path(str(ROOT / module))


def _btf(folder: Path) -> bytes:
    (folder / "types.c").write_text(TYPES)
    subprocess.run(["gcc", "-gbtf", "-c", "types.c"], cwd=folder, check=True)
    subprocess.run(["objcopy", "--dump-section", ".BTF=btf", "types.o"], cwd=folder, check=True)
    return (folder / "btf").read_bytes()


def _efi_program(name: bytes, content: bytes) -> bytes:
    header = struct.pack("<4sHH12xHH", b"PE\0\0", 0x8664, 1, 240, 0x22)
    header += struct.pack("<H22xQII", 0x20B, 0xFFFF82D040000000, 4096, 512).ljust(240, b"\0")
    section = struct.pack("<8sIIII12xI", name, len(content), 4096, len(content), 512, 1 << 29)
    return (b"MZ".ljust(60, b"\0") + struct.pack("<I", 64) + header + section).ljust(
        512, b"\0"
    ) + content


def _images(folder: Path) -> list[bytes]:
    build = _builders("tests/support/tiny_kernels.py")
    _btf(folder)
    with_types = 'asm(".pushsection .BTF, \\"a\\"; .incbin \\"btf\\"; .popsection");'
    listing = build["link"](folder, build["SOURCE"] + with_types)
    elf = (folder / "vmlinux").read_bytes()
    relocations = struct.pack("<5I", 0, 0x81002008, 0, 0, 0x81000004)
    return [
        elf,
        (folder / "stripped").read_bytes(),
        build["bzimage"](elf + relocations, packer=bytes),
        *(build["bzimage"](elf, packer) for packer in build["PACKERS"].values()),
        f"{listing}ffffffff81003000 T __start_xen\n".encode(),
        _efi_program(b".text", b"Linux version 5.4.0 (a@b)\n"),
        _efi_program(b".linux", build["bzimage"](elf, packer=bytes) + bytes(64)),
    ]


def seeds(name: str) -> list[bytes]:
    if name == "kallsyms":
        build = _builders("compiler/tests/target/test_kallsyms.py")
        return [
            build["build"](build["symbols"](600, "absolute" in layout[1]), *layout)
            for layout in build["LAYOUTS"].values()
        ]
    with tempfile.TemporaryDirectory() as folder:
        return _images(Path(folder)) if name == "image" else [_btf(Path(folder))]

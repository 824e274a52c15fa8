"""Kernels of a few kilobytes, in each form that a real one takes."""

import bz2
import gzip
import lzma
import struct
import subprocess

import lz4.block
import zstandard

BASE = 0xFFFFFFFF81000000
SOURCE = """
const char linux_banner[] = "Linux version 5.4.0-tiny (a@b) #1\\n";
int counter = 7, *pointer = &counter;
int work(void) { return counter; }
"""
SCRIPT = """SECTIONS { . = 0xffffffff81000000; _text = .; _stext = .;
  .text : AT(0x1000000) { *(.text*) } _etext = .; . = ALIGN(4096); .rodata : { *(.rodata*) }
  . = ALIGN(4096); .data : { *(.data*) } _end = .; /DISCARD/ : { *(.note*) *(.eh_frame) } }"""
PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
    "xz": lzma.compress,
    "zstd": zstandard.compress,
    "lz4": lambda data: b"\x02\x21\x4c\x18" + sized(lz4.block.compress(data, store_size=False)),
}


def sized(block):
    return struct.pack("<I", len(block)) + block


def link(folder, source=SOURCE, more=""):
    (folder / "k.c").write_text(source)
    (folder / "k.lds").write_text(SCRIPT)
    flags = "-mcmodel=kernel -fno-pic -no-pie -nostdlib -static -Wl,-q,--build-id=none,-T,k.lds"
    subprocess.run(
        ["gcc", *flags.split(), *more.split(), "k.c", "-o", "vmlinux"], cwd=folder, check=True
    )
    subprocess.run(["strip", "vmlinux", "-o", "stripped"], cwd=folder, check=True)
    return subprocess.check_output(["nm", "-n", "vmlinux"], cwd=folder, text=True)


def bzimage(elf, packer=gzip.compress, is_64_bit=True, release="5.4.0-tiny"):
    payload, setup = packer(elf) + struct.pack("<I", len(elf)), bytearray(1024)
    setup[0x1F1], setup[0x236], setup[0x202:0x208] = 1, is_64_bit, b"HdrS\x0d\x02"
    setup[0x20E:0x210], setup[0x300:0x340] = b"\x00\x01", f"{release} ".encode().ljust(64, b"\0")
    struct.pack_into("<II", setup, 0x248, 0, len(payload))
    payload += bytes(-len(payload) % 16)
    struct.pack_into("<I", setup, 0x1F4, len(payload) // 16)
    return bytes(setup) + payload


def module(folder, release="5.4.0-tiny", source=""):
    """The bytes of a module for that release."""
    info = f'const char info[] __attribute__((section(".modinfo"))) = "vermagic={release} SMP";'
    command = ["gcc", "-c", "-xc", "-", "-o", folder / "module.o"]
    subprocess.run(command, input=info + source, text=True, check=True)
    return (folder / "module.o").read_bytes()

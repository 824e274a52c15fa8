"""Builds the core's libFuzzer programs, and prints `PROGRAM SEED_FOLDER` for each."""

import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from rimm_compiler.paths import cache_dir
from rimm_compiler.plugins import Catalog, load_catalog
from rimm_firmware.hosted import SANITIZERS, build_program, hosted_library
from rimm_firmware.sources import write_changed
from rimm_firmware.wire.messages import Task, encode_bin

sys.path.append(str(Path(__file__).resolve().parents[2] / "support"))

from wire_client import header

HERE = Path(__file__).parent
FLAGS = (*SANITIZERS, "-fsanitize=fuzzer", "-fno-omit-frame-pointer")
RAW, TAMPERED, SEALED, SIGNED, HELLO, SIGNED_HELLO = range(6)


def tables(levels: int) -> bytes:
    """Writes that map the first 64 KiB one to one, SMRAM too, and a large page after them."""
    entries = {512 * level: (level + 1) << 12 | 7 for level in range(levels - 1)}
    entries |= {512 * (levels - 1) + page: page << 12 | 3 for page in range(16)}
    entries[512 * (levels - 2) + 1] = 0x83
    return b"".join(struct.pack("<HQ", *entry) for entry in entries.items())


def walk_seeds() -> Iterator[bytes]:
    for levels in (4, 5):
        yield struct.pack("<B4Q", levels, 0x5100, 0x7F00, 0x200100, 1 << 63) + tables(levels)


def message_seeds(catalog: Catalog) -> Iterator[bytes]:
    messages = [(RAW, header("knock", 0)), (TAMPERED, bytes(48)), (SIGNED, encode_bin([]))]
    messages += [(HELLO, bytes(330)), (SIGNED_HELLO, bytes(330))]
    for index, plugin in enumerate(catalog):
        span = (0x5000, 0x4000) if plugin.manifest.span else (0, 0)
        task = Task(index, *span, parameters=bytes(plugin.manifest.parameter_bytes))
        messages.append((SEALED, encode_bin([task, task])))
    for mode, message in messages:
        yield struct.pack("<BH", mode, len(message)) + message + tables(4)


def build(name: str, catalog: Catalog, seeds: Iterator[bytes]) -> tuple[Path, Path]:
    files = hosted_library(catalog)
    del files["Hosted/snapshot.c"]
    if not catalog.plugins:  # the fuzzer brings its own table
        del files["Plugins/rimm_primitives.c"]
    files |= {
        f"Fuzz/{file}": (HERE / file).read_bytes() for file in ("rig.h", "rig.c", f"{name}.c")
    }
    folder = cache_dir("hosted", "seeds", name)
    write_changed(folder, {f"seed-{number}": seed for number, seed in enumerate(seeds)})
    return build_program(f"fuzz-{name}", catalog, files, "clang", FLAGS), folder


if __name__ == "__main__":
    built_in = load_catalog()
    print(*build("messages", built_in, message_seeds(built_in)))
    print(*build("walks", Catalog(()), walk_seeds()))

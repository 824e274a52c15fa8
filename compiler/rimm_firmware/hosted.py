"""Builds the Inspector for this machine, with the system's OpenSSL. It needs no EDK2."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rimm_compiler.inputs import note
from rimm_compiler.paths import cache_dir, locked, shipped
from rimm_compiler.plugins import Catalog, load_catalog
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware import sources
from rimm_firmware.plugins.guard import guard
from rimm_firmware.policy import load_policy
from rimm_firmware.sources import Files
from rimm_firmware.tools import find_library, require, run

INCLUDES = ("-IInclude", "-ICore", "-IHosted")
SANITIZERS = ("-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
# The core's functions that fault.c and capture.c of platform/hosted stand in front of.
_WRAPPED = ("charge", "run_task", "access", "note_refusal", "register", "register_of", "msr")
_HOOKS = "-Wl," + ",".join(f"--wrap=rimm_{name}" for name in _WRAPPED)
# The counters live in a mapped file, so they survive a process that is killed.
_COVERAGE = (
    *("-fprofile-instr-generate", "-fcoverage-mapping", "-fcoverage-compilation-dir=."),
    *("-mllvm", "-runtime-counter-relocation", "-Qunused-arguments"),
)


def hosted_sources(catalog: Catalog) -> Files:
    portable = sources.portable_sources(catalog, load_policy("hosted"))
    return portable | sources.read_folder("platform/hosted", "Hosted")


def hosted_library(catalog: Catalog) -> Files:
    """Without what only `rimm-hosted` needs, for a program that brings its own `main`."""
    files = hosted_sources(catalog)
    for name in ("main", "serve", "comparison", "twin"):
        del files[f"Hosted/{name}.c"]
    return files


def _static_openssl(compiler: Path) -> Path:
    """The shared library hides the multi-block and AES-NI routines that the firmware calls."""
    if not (archive := find_library(compiler, "libcrypto.a")):
        raise RimmError(
            "OpenSSL's static library, libcrypto.a, is not installed",
            "Install the package libssl-dev (openssl-static on Fedora).",
            ErrorKind.TOOL,
        )
    return archive


def _compile(name: str, files: Files, command: list[str | Path], folder: Path) -> Path:
    """The object of one source file. A plugin's does not depend on the core's private headers."""
    plugin = name.startswith("Plugins/")
    inputs = {
        other: content
        for other, content in files.items()
        if other == name
        or other.startswith("Include/")
        or (other.endswith(".h") and other.startswith("Plugins/") == plugin)
    }
    if name.startswith(("Core/", "Plugins/")):  # as in the firmware
        command = [*command, *sources.C_FLAGS, "-mno-sse", "-mno-mmx"]
    product = cache_dir("hosted", "objects") / f"{sources.fingerprint(inputs, command)}.o"
    if not sources.reuse(product):
        run(f"compiling {name}", [*command, *INCLUDES, "-c", name, "-o", f"{name}.o"], folder)
        (folder / f"{name}.o").replace(product)
    return product


def build_program(
    name: str, catalog: Catalog, files: Files, compiler: str, flags: Sequence[str]
) -> Path:
    """Compile and link every `.c` among `files`, unless the cache has that program."""
    if os.environ.get("RIMM_COVERAGE"):  # set by tests/fuzz/lines.py
        name, compiler, flags = f"counted-{name}", "clang", (*flags, *_COVERAGE)
    tool = (named := require(compiler, compiler)).resolve()
    openssl = _static_openssl(tool)
    note(named, openssl)
    command: list[str | Path] = [tool, "-g", "-Wall", "-Werror", *flags]
    command.append(f"-DRIMM_COMPILER_STAMP={tool.stat().st_mtime_ns}")
    key = sources.fingerprint(files, [*command, openssl.stat().st_mtime_ns])
    program = cache_dir("hosted", "programs") / f"{name}-{key}"
    if sources.reuse(program):
        return program
    guard(catalog)
    root = cache_dir("hosted")
    with locked(root / "lock"), tempfile.TemporaryDirectory(dir=root) as scratch:
        if program.exists():
            return program
        folder = Path(scratch)
        sources.write_changed(folder, files)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            units = [file for file in files if file.endswith(".c")]
            objects = list(pool.map(lambda unit: _compile(unit, files, command, folder), units))
        link = [*command, *objects, openssl, _HOOKS, "-pthread", "-ldl", "-o", name]
        run(f"linking {name}", link, folder)
        (folder / name).replace(program)
        sources.drop_unused(root / "objects")
        sources.drop_unused(root / "programs")
    return program


def build_hosted(plugins: Iterable[Path] = (), sanitize: bool = False) -> Path:
    """`rimm-hosted` with the built-in primitives and `plugins`; with `sanitize`, ASan and UBSan."""
    plugins, in_wheel = list(plugins), shipped("rimm-hosted")
    if not plugins and not sanitize and in_wheel.is_file():
        return in_wheel
    catalog = load_catalog(plugins)
    flags = SANITIZERS if sanitize else ("-O2",)
    return build_program("rimm-hosted", catalog, hosted_sources(catalog), "gcc", flags)

"""`doctor`: looks for what is missing on this machine, and for what is wrong with a node."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from rimm_compiler.paths import cache_dir, keys_dir
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware.image import BUILD_TOOLS
from rimm_firmware.tools import find_library, require
from rimm_lab.build import QEMU
from rimm_lab.initramfs import busybox
from rimm_lab.module_disk import mke2fs
from rimm_lab.nodes import execute
from rimm_lab.reports import Failure, NodeStatus, Report
from rimm_lab.rimmd import ask_rimmd, rimmd_path
from rimmkit.basics import KernelLike, StrPath
from rimmkit.examining_board import Inspector, examine_board
from rimmkit.kernels import kernels_of
from rimmkit.notes import Note

_OLDEST_QEMU = (7, 2)
_ROOM_GIB = 2


def _note(subject: str, look: Callable[[], object], optional: bool = False) -> Note:
    status: Literal["warning", "problem"] = "warning" if optional else "problem"
    try:
        return Note(subject, "ok", str(look()))
    except RimmError as error:
        return Note(subject, status, error.cause, error.cure)
    except (OSError, subprocess.SubprocessError) as error:
        return Note(subject, status, str(error), "Check the path and its permissions.")


def _output(*command: str | Path, given: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=given, capture_output=True, text=True, timeout=60)


def _runtime() -> str:
    found, wanted = _output(rimmd_path(), "--version").stdout.strip(), version("rimmkit")
    if found != f"rimmd {wanted}":
        cause = f"{rimmd_path()} is {found or 'not rimmd'}, and rimm is {wanted}"
        raise RimmError(cause, "Install both from the same release.", ErrorKind.TOOL)
    return found


def _qemu() -> str:
    program = require(QEMU, "qemu-system-x86")
    number = re.search(r"version (\d+)\.(\d+)", _output(program, "--version").stdout)
    if not number or (int(number[1]), int(number[2])) < _OLDEST_QEMU:
        raise RimmError(
            f"{program} is older than QEMU 7.2", "Install a newer QEMU.", ErrorKind.TOOL
        )
    devices = _output(program, "-device", "help").stdout
    if lacking := [name for name in ("ivshmem-plain", "nvme") if f'"{name}"' not in devices]:
        raise RimmError(
            f"this QEMU has no {' or '.join(lacking)} device",
            "Install a full build.",
            ErrorKind.TOOL,
        )
    return f"QEMU {number[1]}.{number[2]}"


def _header(name: str, package: str) -> str:
    if _output(require("gcc", "gcc"), "-E", "-", given=f"#include <{name}>\n").returncode:
        raise RimmError(
            f"the header {name} is not installed", f"Install the package {package}.", ErrorKind.TOOL
        )
    return name


def _static_libc() -> str:
    if not (archive := find_library(require("gcc", "gcc"), "libc.a")):
        raise RimmError(
            "the static C library is not installed",
            "Install the package libc6-dev.",
            ErrorKind.TOOL,
        )
    return str(archive.resolve())


def _cache() -> str:
    folder = cache_dir()
    free = shutil.disk_usage(folder).free / (1 << 30)
    if not os.access(folder, os.W_OK) or free < _ROOM_GIB:
        cause = f"{folder} is read-only, or has under {_ROOM_GIB} GiB free"
        raise RimmError(cause, "Make room, or name another folder with RIMM_CACHE.", ErrorKind.IO)
    return f"{folder}, with {free:.0f} GiB free"


def _keys() -> str:
    if not (keys_dir() / "root.pub").exists():
        return "none yet: they are made on first use"
    return f"root {ask_rimmd('keys show').document['root']}, in {keys_dir()}"


def _apt() -> str:
    if not (found := shutil.which("apt-get")):
        raise RimmError(
            "there is no apt to fetch with", "Give --kernel FILE and --edk2 DIR.", ErrorKind.TOOL
        )
    return found


def _examine_machine() -> Iterator[Note]:
    yield _note("runtime", _runtime)
    yield _note("keys", _keys)
    yield _note("cache", _cache)
    yield _note("lab: emulator", _qemu)
    yield _note("lab: guest shell", busybox)
    yield _note("lab: module disk", mke2fs)
    for tool, package in BUILD_TOOLS.items():
        yield _note(f"firmware: {tool}", partial(require, tool, package))
    yield _note("firmware: libuuid", lambda: _header("uuid/uuid.h", "uuid-dev"))
    yield _note("hosted Inspector: OpenSSL", lambda: _header("openssl/evp.h", "libssl-dev"))
    yield _note("in-band: agent", _static_libc, optional=True)
    yield _note("in-band: lab TPM", lambda: require("swtpm", "swtpm"), optional=True)
    yield _note("plugin tests: clang", lambda: require("clang", "clang"), optional=True)
    yield _note("fetching", _apt, optional=True)


class _Attestation(Report):
    name: str = ""
    failure: Failure | None = None


class _Probe(Report):
    """What `rimmd hcm probe` prints."""

    status: NodeStatus
    caveats: list[str]
    attestation: _Attestation | None
    busy: bool
    inspector: Inspector | None
    failure: Failure | None


def _shell(folder: StrPath) -> str:
    if execute(folder, "true", timeout=60).status:
        cure = "Run `rimm lab reset DIR`."
        raise RimmError("the guest's shell does not work", cure, ErrorKind.UNREACHABLE)
    return "its shell answers"


def _in_band(probe: _Probe) -> Iterator[Note]:
    state, attestation = probe.status.state, probe.attestation
    yield Note("in-band", "warning", "; ".join(probe.caveats))
    if state.kind == "failed":
        yield Note("agent", "problem", state.reason, state.cure or "Reset the node.")
    if attestation:
        yield Note("agent", "ok", "it answers")
        if failure := attestation.failure:
            yield Note("TPM", "problem", failure.cause, failure.cure)
        else:
            yield Note("TPM", "ok", f"{attestation.name} vouches for the Inspector's key")


def _examine_node(
    node: StrPath, credentials: StrPath | None, attestation_key: StrPath | None
) -> Iterator[Note]:
    try:
        answer = ask_rimmd(
            "hcm probe", node, credentials=credentials, attestation_key=attestation_key
        )
    except RimmError as error:
        yield Note("HCM", "problem", error.cause, error.cure)
        return
    probe = _Probe.model_validate(answer.document)
    status, boot = probe.status, probe.status.boot_id or "unknown"
    yield Note("HCM", "ok", f"{status.transport.replace('_', '-')}, boot {boot}")
    for alert in status.alerts:
        yield Note("alert", "problem", alert, "Inspect the node, then reset it.")
    in_band = list(_in_band(probe)) if status.transport == "in_band" else []
    yield from in_band
    if info := probe.inspector:
        yield Note("Inspector", "ok", f"{info.cpus} CPUs; primitives: {', '.join(info.primitives)}")
        yield from examine_board(info)
    elif (failure := probe.failure) and not any(note.status == "problem" for note in in_band):
        yield Note("Inspector", "warning" if probe.busy else "problem", failure.cause, failure.cure)
    if Path(node, "lab.json").exists() and status.state.kind != "booting":
        yield _note("guest", lambda: _shell(node))


def doctor(
    node: StrPath | None = None,
    *,
    kernel: KernelLike | None = None,
    credentials: StrPath | None = None,
    attestation_key: StrPath | None = None,
) -> list[Note]:
    """Examine a kernel, a node or both. With neither, examine this machine.

    A node is a folder, or the `HOST:PORT` of an HCM. It sees at most one handshake.
    """
    notes = list(_examine_node(node, credentials, attestation_key)) if node else []
    for chosen in kernels_of(kernel):
        from rimmkit.examining_kernel import examine_kernel  # It loads the compiler.

        notes += examine_kernel(chosen)
    return notes or list(_examine_machine())

"""Looks for what is missing on this machine, and for what is wrong with a node."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rimm_cli.daemon import flags
from rimm_cli.runtime import ask_rimmd, rimmd_path
from rimm_compiler.keys import keys_dir
from rimm_compiler.paths import cache_dir
from rimm_dsl.errors import RimmError
from rimm_firmware.image import BUILD_TOOLS
from rimm_firmware.tools import find_library, require
from rimm_lab.build import QEMU
from rimm_lab.initramfs import busybox
from rimm_lab.module_disk import mke2fs

_OLDEST_QEMU = (7, 2)
_ROOM_GIB = 2


class Note(NamedTuple):
    subject: str
    status: Literal["ok", "warning", "problem"]
    detail: str
    cure: str = ""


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
        raise RimmError(cause, "Install both from the same release.")
    return found


def _qemu() -> str:
    program = require(QEMU, "qemu-system-x86")
    number = re.search(r"version (\d+)\.(\d+)", _output(program, "--version").stdout)
    if not number or (int(number[1]), int(number[2])) < _OLDEST_QEMU:
        raise RimmError(f"{program} is older than QEMU 7.2", "Install a newer QEMU.")
    devices = _output(program, "-device", "help").stdout
    if lacking := [name for name in ("ivshmem-plain", "nvme") if f'"{name}"' not in devices]:
        raise RimmError(f"this QEMU has no {' or '.join(lacking)} device", "Install a full build.")
    return f"QEMU {number[1]}.{number[2]}"


def _header(name: str, package: str) -> str:
    if _output(require("gcc", "gcc"), "-E", "-", given=f"#include <{name}>\n").returncode:
        raise RimmError(f"the header {name} is not installed", f"Install the package {package}.")
    return name


def _static_libc() -> str:
    if not (archive := find_library(require("gcc", "gcc"), "libc.a")):
        raise RimmError("the static C library is not installed", "Install the package libc6-dev.")
    return str(archive.resolve())


def _cache() -> str:
    folder = cache_dir()
    free = shutil.disk_usage(folder).free / (1 << 30)
    if not os.access(folder, os.W_OK) or free < _ROOM_GIB:
        cause = f"{folder} is read-only, or has under {_ROOM_GIB} GiB free"
        raise RimmError(cause, "Make room, or name another folder with RIMM_CACHE.")
    return f"{folder}, with {free:.0f} GiB free"


def _keys() -> str:
    if not (keys_dir() / "root.pub").exists():
        return "none yet: they are made on first use"
    return f"root {ask_rimmd('keys', 'show')[1]['root']}, in {keys_dir()}"


def _apt() -> str:
    if not (found := shutil.which("apt-get")):
        raise RimmError("there is no apt to fetch with", "Give --kernel FILE and --edk2 DIR.")
    return found


def examine_machine() -> Iterator[Note]:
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


def _shell(folder: str) -> str:
    status, _ = ask_rimmd("lab", "exec", "--timeout=60", "--", folder, "true")
    if status:
        raise RimmError("the guest's shell does not work", "Run `rimm lab reset DIR`.")
    return "its shell answers"


def _in_band(probe: dict[str, Any]) -> Iterator[Note]:
    state, attestation = probe["status"]["state"], probe["attestation"]
    yield Note("in-band", "warning", "; ".join(probe["caveats"]))
    if state["kind"] == "failed":
        yield Note("agent", "problem", state["reason"], state.get("cure", "Reset the node."))
    if attestation:
        yield Note("agent", "ok", "it answers")
        if failure := attestation.get("failure"):
            yield Note("TPM", "problem", failure["cause"], failure["cure"])
        else:
            yield Note("TPM", "ok", f"{attestation['name']} vouches for the Inspector's key")


def examine_node(
    node: str, credentials: Path | None, attestation_key: Path | None
) -> Iterator[Note]:
    """`node` is a folder, or the `HOST:PORT` of an HCM. At most one handshake is made."""
    files = flags(credentials=credentials, attestation_key=attestation_key)
    try:
        _, probe = ask_rimmd("hcm", "probe", *files, "--", node)
    except RimmError as error:
        yield Note("HCM", "problem", error.cause, error.cure)
        return
    status, reset = probe["status"], "Inspect the node, then reset it."
    boot = status["boot_id"] or "unknown"
    yield Note("HCM", "ok", f"{status['transport'].replace('_', '-')}, boot {boot}")
    for alert in status["alerts"]:
        yield Note("alert", "problem", alert, reset)
    in_band = list(_in_band(probe)) if status["transport"] == "in_band" else []
    yield from in_band
    if info := probe["inspector"]:
        detail = f"{info['cpus']} CPUs; primitives: {', '.join(info['primitives'])}"
        yield Note("Inspector", "ok", detail)
    elif not any(note.status == "problem" for note in in_band):
        severity: Literal["warning", "problem"] = "warning" if probe["busy"] else "problem"
        yield Note("Inspector", severity, probe["failure"]["cause"], probe["failure"]["cure"])
    if Path(node, "lab.json").exists() and status["state"]["kind"] != "booting":
        yield _note("guest", lambda: _shell(node))

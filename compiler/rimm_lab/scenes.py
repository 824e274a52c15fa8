"""Sets the scene of a test in a lab guest: its modules, its files and its commands.

A pack's commands reach nothing but the guest's shell, and the guest has no network and no folder of
the host's.
"""

import base64
import gzip
import hashlib
import posixpath
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from rimm_compiler import plan
from rimm_compiler.bundle import Bundle
from rimm_compiler.bundle.container import invalid_plan
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.text import plain
from rimm_lab.idle import IDLE, idle_identity, idle_program
from rimm_lab.nodes import execute
from rimm_lab.rimmd import Progress, ask_rimmd

FOLDER = "/tmp/scene"
COMMAND_SECONDS = 120

_MARK = "RIMM_SCENE=1"
_TOOLS = ".tools"
_PIECE = 32 << 10
# What a command has left in the background may still be on its way to where it will wait.
_SETTLE = "for n in $(seq 30); do sleep 0.1; grep -qx 'procs_running 1' /proc/stat && break; done"
_END_PROCESSES = (
    f"for at in /proc/[0-9]*; do tr '\\0' '\\n' <$at/environ | grep -qx {_MARK} "
    "&& kill -KILL ${at#/proc/}; done"
)


class SceneError(RimmError):
    """The scene could not be set. It is an error of its tests, and of no others."""


@dataclass(frozen=True)
class Scene:
    """Two tests with the same `given` clauses have equal scenes."""

    givens: tuple[plan.Given, ...]
    files: dict[str, bytes] = field(compare=False)
    """By the names of their sections."""

    @classmethod
    def of(cls, test: plan.Test, bundle: Bundle) -> "Scene":
        files = [given for given in test.given if given.file is not None]
        if not all(
            plan.is_scene_path(x.file or "") and x.section in bundle.sections for x in files
        ):
            raise invalid_plan(f"a file of the test {test.name!r} is missing or misnamed")
        return cls(
            test.given, {x.section: bundle.sections[x.section].content for x in files if x.section}
        )

    @property
    def identity(self) -> list[object]:
        digests = [hashlib.sha256(content).hexdigest() for content in self.files.values()]
        digests += [idle_identity()] if self._needs_idle else []
        return [*(given.to_json() for given in self.givens), *digests]

    @property
    def _needs_idle(self) -> bool:
        return any(IDLE in (given.run or "") for given in self.givens)

    def play(self, node: Path, progress: Progress) -> None:
        """It stops at a module that the guest lacks, for which its tests will be skipped."""
        _require_enclosed(node)
        _run(node, f"mkdir -p {FOLDER}", f"making {FOLDER}")
        if self._needs_idle:
            _copy(node, f"{_TOOLS}/{IDLE}", idle_program().read_bytes())
        for given in self.givens:
            if given.module and execute(node, f"modprobe -- {shlex.quote(given.module)}").status:
                return
            if given.file and given.section:
                _copy(node, given.file, self.files[given.section])
            if given.run:
                progress(f"In the guest: {plain(given.run)}")
                start = f"cd {FOLDER}; export {_MARK} PATH=$PATH:{FOLDER}/{_TOOLS}"
                _run(node, f"{start}\n{given.run}", f"`{given.run}`")
        execute(node, _SETTLE)

    @contextmanager
    def played(self, node: Path, progress: Progress) -> Iterator[None]:
        """Afterwards its processes, files and modules go. What else it did to the guest stays."""
        loaded = _modules(node)
        try:
            self.play(node, progress)
            yield
        finally:
            with suppress(RimmError):  # A test that has killed the guest says so itself.
                execute(node, f"{_END_PROCESSES}; rm -rf {FOLDER}; {_SETTLE}")
                for module in (name for name in _modules(node) if name not in loaded):
                    execute(node, f"rmmod {shlex.quote(module)}")


def _modules(node: Path) -> list[str]:
    """The newest comes first."""
    return execute(node, "cut -d' ' -f1 /proc/modules").stdout.split()


def _require_enclosed(node: Path) -> None:
    machine = ask_rimmd("lab status", node).document.get("machine")
    if not machine or machine.get("qemu_arguments"):
        cause = f"{node} has devices of your own, which could lead to the host or a network"
        raise SceneError(cause, "Test with --live instead.", ErrorKind.DENIED)


def _run(node: Path, line: str, what: str) -> None:
    try:
        done = execute(node, line, timeout=COMMAND_SECONDS)
    except RimmError as error:
        cure = "End a command that must stay running with `&`."
        raise SceneError(f"{what} did not end: {error.cause}", cure, error.kind) from None
    if done.rebooted:
        raise SceneError(f"{what} rebooted the guest", "", ErrorKind.TOOL)
    if done.status:
        said = (done.stderr or done.stdout).strip()[-500:]
        cause = f"{what} ended with status {done.status}{said and ': '}{said}"
        raise SceneError(cause, "", ErrorKind.TOOL)


def _copy(node: Path, name: str, content: bytes) -> None:
    place = posixpath.join(FOLDER, name)
    path, folder = shlex.quote(place), shlex.quote(posixpath.dirname(place))
    text, packed = base64.b64encode(gzip.compress(content)).decode(), f"{FOLDER}/.packed"
    lines = [f"echo {text[at : at + _PIECE]} >>{packed}" for at in range(0, len(text), _PIECE)]
    unpacking = f"base64 -d {packed} | gunzip >{path} && chmod 755 {path} && rm {packed}"
    for line in (*lines, f"mkdir -p {folder} && {unpacking}"):
        _run(node, line, f"copying `{name}`")

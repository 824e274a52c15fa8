"""Boots and drives lab nodes. A node is known by its folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from rimm_dsl.errors import RimmError
from rimm_lab.machine import Machine
from rimm_lab.nodes import Executed, execute, machine_json, temporary_node
from rimm_lab.reports import NodeStatus, Report
from rimm_lab.rimmd import ask_rimmd
from rimmkit.basics import SILENT, Listener, Paths, StrPath, path_of

__all__ = ["Executed", "NodeStatus", "execute"]

Bits = int | str | None
"""A number, or an expression such as `bit(20)` or `@sys_call_table + 8`."""


class Drill(Report):
    id: int | None
    """None if nothing was changed."""


def prepare(
    machine: Machine,
    *,
    firmware: StrPath | None = None,
    plugins: Paths = None,
    listener: Listener = SILENT,
) -> str:
    """Build all that `machine` boots from. Returns the JSON that `rimmd lab up --machine` takes."""
    from rimmkit.locked import plugin_folders  # It loads the compiler, which only a boot needs.

    description = machine_json(
        machine, path_of(firmware), plugin_folders(plugins), listener.progress
    )
    listener.progress(f"Booting {machine.kernel}")
    return description


def up(
    folder: StrPath,
    machine: Machine,
    *,
    firmware: StrPath | None = None,
    plugins: Paths = None,
    listener: Listener = SILENT,
) -> NodeStatus:
    """Boot a node that runs until `down`, and return when its shell is up."""
    description = prepare(machine, firmware=firmware, plugins=plugins, listener=listener)
    place = Path(folder).absolute()
    answer = ask_rimmd("lab up", place, machine=description, progress=listener.progress)
    return NodeStatus.model_validate(answer.document)


@contextmanager
def booted(
    machine: Machine,
    *,
    firmware: StrPath | None = None,
    plugins: Paths = None,
    listener: Listener = SILENT,
) -> Iterator[Path]:
    """The folder of a node that stops when the block ends, or when this process dies."""
    description = prepare(machine, firmware=firmware, plugins=plugins, listener=listener)
    with temporary_node(description) as folder:
        yield folder


def status(folder: StrPath) -> NodeStatus:
    """What a node's HCM says about it."""
    return NodeStatus.model_validate(ask_rimmd("lab status", folder).document)


def prepare_kernel(
    folder: StrPath, kernel: StrPath, modules: StrPath | None = None, listener: Listener = SILENT
) -> str:
    """The JSON for `rimmd lab reset --machine` that makes a running node boot another kernel."""
    from rimm_lab.build import with_kernel  # It loads the compiler, which only a boot needs.

    if not (now := ask_rimmd("lab status", folder).document.get("machine")):
        raise RimmError(f"{folder} is not a lab node", "Give the folder of `rimm lab up`.")
    return json.dumps(with_kernel(now, Path(kernel), path_of(modules), listener.progress))


def reset(
    folder: StrPath,
    kernel: StrPath | None = None,
    *,
    modules: StrPath | None = None,
    listener: Listener = SILENT,
) -> NodeStatus:
    """Reboot a node and wait for its shell. With `kernel`, it boots that one from now on."""
    machine = prepare_kernel(folder, kernel, modules, listener) if kernel else None
    return NodeStatus.model_validate(ask_rimmd("lab reset", folder, machine=machine).document)


def snapshot(folder: StrPath, output: StrPath, *, replace: bool = False) -> Path:
    """Save a node's memory and CPU state, and return the file."""
    return Path(ask_rimmd("lab snapshot", folder, output=output, replace=replace).document["path"])


def down(folder: StrPath) -> bool:
    """Stop a node, and say whether it was running."""
    return bool(ask_rimmd("lab down", folder).document["stopped"])


def _drills(verb: str, *operands: object, **options: Any) -> list[Drill]:
    document = ask_rimmd(f"drill {verb}", *operands, **options).document
    return [Drill.model_validate(drill) for drill in document["drills"]]


def drill(
    folder: StrPath,
    kind: Literal["memory", "physical", "register", "msr", "page"],
    what: int | str,
    *,
    clear: Bits = None,
    set: Bits = None,
    xor: Bits = None,
    value: Bits = None,
    width: int | None = None,
    cpu: int | None = None,
) -> Drill:
    """Make an inert change in a node, as `rimm drill` does."""
    bits = {"clear": clear, "set": set, "xor": xor, "value": value}
    return _drills("make", kind, folder, what, width=width, cpu=cpu, **bits)[0]


def drills(folder: StrPath) -> list[Drill]:
    """The drills that have not been undone."""
    return _drills("list", folder)


def undo(folder: StrPath, number: int | None = None) -> list[Drill]:
    """Undo one drill, or all of them, and return those that were undone."""
    return _drills("undo", folder, *([] if number is None else [number]))

"""Boots a node that can be held in SMM, and runs the workloads under each load."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rimm_compiler.paths import shipped
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware.tools import require, run
from rimm_lab.impact.figures import WORKLOADS, ImpactFigures, Load, Sample, delays, figures_of
from rimm_lab.machine import Machine
from rimm_lab.nodes import execute, machine_json, temporary_node
from rimm_lab.rimmd import Progress, running


@contextmanager
def _node(machine: Machine, progress: Progress) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="rimm-impact-") as folder:
        source = Path(__file__).with_name("workload.c")
        command = [require("gcc", "gcc"), "-O2", "-Wall", "-static", source, "-o", "workload"]
        run("compiling the workloads", [str(word) for word in command], Path(folder))
        machine = replace(machine, copies=[f"{folder}/workload"])
        hold = shipped("inspector-plugins") / "lab/hold"
        description = machine_json(machine, None, [hold], progress)
    progress(f"Booting {machine.kernel}")
    with temporary_node(description) as node:
        yield node


def _workloads(node: Path, seconds: float) -> Sample:
    line = " && ".join(f"./workload {name} {round(seconds * 1000)}" for name in WORKLOADS)
    done = execute(node, line, timeout=round(60 + len(WORKLOADS) * seconds))
    if done.status:
        raise RimmError(
            f"a workload failed in the guest: {done.stderr.strip()}",
            "The disk workload reads the disk of modules: give --modules DIR.",
            ErrorKind.TOOL,
        )
    return dict(zip(WORKLOADS, map(json.loads, done.stdout.splitlines()), strict=True))


def _loaded(node: Path, seconds: float, load: Load, progress: Progress) -> Sample:
    period_us = round(1e6 / load.rate)
    with running(
        "impact", node=node, duration_us=load.duration_us, period_us=period_us, progress=progress
    ) as holder:
        sample, answer = {}, holder.output.readline()
        if answer == b"ready\n":
            sample = _workloads(node, seconds)
            holder.input.close()
            answer = holder.output.readline()
        return {**sample, "load": holder.parse(answer)}


def measure(
    machine: Machine,
    sweep: Sequence[Load],
    slicing: Sequence[Load],
    seconds: float,
    rounds: int,
    progress: Progress,
) -> ImpactFigures:
    """Quiet and loaded runs alternate, so that a busy host weighs on both alike."""
    pairs: dict[Load, list[tuple[Sample, Sample]]] = {load: [] for load in (*sweep, *slicing)}
    with _node(machine, progress) as node:
        _workloads(node, min(seconds, 0.3))  # lets the emulator translate their code
        for number in range(1, rounds + 1):
            for load, runs in pairs.items():
                progress(f"Round {number} of {rounds}: {load}")
                runs.append((_workloads(node, seconds), _loaded(node, seconds, load, progress)))
    return ImpactFigures(
        emulated=True,
        seconds=seconds,
        rounds=rounds,
        quiet=delays([quiet for runs in pairs.values() for quiet, _ in runs]),
        sweep=[figures_of(load, pairs[load]) for load in sweep],
        slicing=[figures_of(load, pairs[load]) for load in slicing],
    )

"""Boots a node that can be held in SMM, and runs the workloads under each load."""

import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rimm_cli.impact.figures import WORKLOADS, Counts, Figures, Load, Sample, delays, figures_of
from rimm_cli.lab import machine_json, temporary_node
from rimm_cli.output import progress
from rimm_cli.runtime import ask_rimmd, rimmd_path
from rimm_compiler.paths import shipped
from rimm_dsl.errors import RimmError
from rimm_firmware.tools import require, run
from rimm_lab.machine import Machine


@contextmanager
def _node(machine: Machine) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="rimm-impact-") as folder:
        source = Path(__file__).with_name("workload.c")
        command = [require("gcc", "gcc"), "-O2", "-Wall", "-static", source, "-o", "workload"]
        run("compiling the workloads", [str(word) for word in command], Path(folder))
        machine = replace(machine, copies=[f"{folder}/workload"])
        description = machine_json(machine, None, [shipped("inspector-plugins") / "lab/hold"])
    progress(f"Booting {machine.kernel}")
    with temporary_node(description) as node:
        yield node


def _workloads(node: Path, seconds: float) -> Sample:
    line = " && ".join(f"./workload {name} {round(seconds * 1000)}" for name in WORKLOADS)
    timeout = round(60 + len(WORKLOADS) * seconds)
    status, done = ask_rimmd("lab", "exec", node, f"--timeout={timeout}", "--", line)
    if status:
        raise RimmError(
            f"a workload failed in the guest: {done['stderr'].strip()}",
            "The disk workload reads the disk of modules: give --modules DIR.",
        )
    return dict(zip(WORKLOADS, map(json.loads, done["stdout"].splitlines()), strict=True))


def _loaded(node: Path, seconds: float, load: Load) -> Sample:
    flags = [f"--duration-us={load.duration_us}", f"--period-us={round(1e6 / load.rate)}"]
    command = [str(rimmd_path()), "--json", "impact", f"--node={node}", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdin and holder.stdout
        sample, answer = {}, holder.stdout.readline()
        if answer == b"ready\n":
            sample = _workloads(node, seconds)
            holder.stdin.close()
            answer = holder.stdout.readline()
    if holder.returncode:
        error = json.loads(answer or "{}").get("error", {"cause": "rimmd impact stopped"})
        raise RimmError(error["cause"], error.get("cure", ""))
    totals: Counts = json.loads(answer)
    return {**sample, "load": totals}


def measure(
    machine: Machine, sweep: Sequence[Load], slicing: Sequence[Load], seconds: float, rounds: int
) -> Figures:
    """Quiet and loaded runs alternate, so that a busy host weighs on both alike."""
    pairs: dict[Load, list[tuple[Sample, Sample]]] = {load: [] for load in (*sweep, *slicing)}
    with _node(machine) as node:
        _workloads(node, min(seconds, 0.3))  # lets the emulator translate their code
        for number in range(1, rounds + 1):
            for load, runs in pairs.items():
                progress(f"Round {number} of {rounds}: {load}")
                runs.append((_workloads(node, seconds), _loaded(node, seconds, load)))
    return {
        "emulated": True,
        "seconds": seconds,
        "rounds": rounds,
        "quiet": delays([quiet for runs in pairs.values() for quiet, _ in runs]),
        "sweep": [figures_of(load, pairs[load]) for load in sweep],
        "slicing": [figures_of(load, pairs[load]) for load in slicing],
    }

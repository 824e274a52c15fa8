"""The stages of `rimm plugin test` that need no kernel and no firmware."""

import os
import re
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rimm_compiler.plugins.loader import Plugin
from rimm_dsl.errors import RimmError
from rimm_firmware.plugin_testing.cases import (
    Case,
    Memory,
    Setting,
    cases_path,
    load_cases,
)
from rimm_firmware.plugin_testing.completion import check_completion
from rimm_firmware.plugin_testing.driver import (
    HANG_SECONDS,
    SANITIZER_OPTIONS,
    Failure,
    build_driver,
    crash_summary,
    running,
    task_of,
)
from rimm_firmware.plugin_testing.machine import snapshot_of
from rimm_firmware.plugin_testing.verdicts import WHOLE_BUDGET_US, check_case
from rimm_firmware.plugins.guard import guard_plugin
from rimm_firmware.wire.machine import PAGE
from rimm_firmware.wire.messages import Task

# The model is for SMM on any processor, and the clock here is one hosted process on this one.
MAX_UNDERESTIMATE = 10
MAX_OVERESTIMATE = 100
_TIMINGS = 15
_BLANK = Setting(memory=[Memory(address=0, length=16 * PAGE)])


@dataclass(frozen=True)
class Outcome:
    stage: str
    name: str
    status: str  # passed, failed or skipped
    detail: str = ""


def _outcome(stage: str, name: str, test: Callable[[], str | None]) -> Outcome:
    try:
        return Outcome(stage, name, "passed", test() or "")
    except Failure as failure:
        return Outcome(stage, name, "failed", str(failure))


def _guard(plugin: Plugin) -> str:
    try:
        footprint = guard_plugin(plugin)
    except RimmError as error:
        raise Failure(str(error)) from None
    return f"{footprint.code_bytes} bytes of code, {footprint.stack_bytes} of stack"


def _case(plugin: Plugin, case: Case, program: Path, snapshot: Path) -> None:
    with running(program, [snapshot]) as driver:
        check_case(plugin, case, driver, 0)


def _completion(plugin: Plugin, cases: list[Case], program: Path, snapshots: list[Path]) -> str:
    with running(program, snapshots) as driver:
        return check_completion(plugin, cases, driver)


def _seeds(machine: int, task: Task) -> Iterator[bytes]:
    """Inputs for driver.c that aim a patch at each of the first reads, ready to be mutated."""
    xor, replace, in_tables = 7, 7 | 8, 7 | 16
    for budget_us, kind, patches in (
        (0, xor, 8),
        (200, xor, 8),
        (200, replace, 1),
        (0, in_tables, 8),
    ):
        aimed = b"".join(struct.pack("<BBHQ", n + 1, kind, 0, 0) for n in range(patches))
        yield bytes([machine, budget_us]) + aimed.ljust(8 * 12, b"\0") + task.encode()


def _fuzz(program: Path, tasks: list[Task], snapshots: list[Path], seconds: int) -> str:
    folder = snapshots[0].parent
    (folder / "corpus").mkdir()
    for index, task in enumerate(tasks):
        for number, seed in enumerate(_seeds(index, task)):
            (folder / "corpus" / f"{index}-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", f"-timeout={HANG_SECONDS}", "-seed=1"]
    done = subprocess.run(
        [program, "corpus", *options, "-ignore_remaining_args=1", *snapshots],
        cwd=folder,
        env=os.environ | SANITIZER_OPTIONS,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    runs = re.search(r"^Done (\d+) runs", done.stderr, re.MULTILINE)
    if done.returncode or not runs:
        raise Failure(crash_summary(done.stderr))
    return f"{int(runs[1]):,} inputs"


def _cost(plugin: Plugin, cases: list[Case], tasks: list[Task], snapshots: list[Path]) -> str:
    cost = plugin.manifest.cost
    timings = []
    with running(build_driver(plugin, sanitize=False), snapshots) as driver:
        for index, (case, task) in enumerate(zip(cases, tasks, strict=True)):
            if case.status == "ok":
                runs = (driver.run(index, [task], WHOLE_BUDGET_US) for _ in range(_TIMINGS))
                model = cost.fixed_ns + cost.per_kib_ns * task.length // 1024
                timings.append((min(run.elapsed_ns for run in runs), model, case.name))
    if not timings:
        raise Failure("no case ends as `ok`, so there is nothing to time")
    measured, model, name = max(timings)
    figures = f'{measured:,} ns hosted, {model:,} ns by the model, for "{name}"'
    if measured > model * MAX_UNDERESTIMATE:
        raise Failure(f"{figures}: raise [cost] in plugin.toml")
    if model > measured * MAX_OVERESTIMATE:
        raise Failure(f"{figures}: lower [cost] in plugin.toml, or add a case of a usual size")
    return figures


def run_stages(plugin: Plugin, fuzz_seconds: int) -> Iterator[Outcome]:
    """Each result as it comes. A stage runs only if those before it passed."""
    cases = load_cases(plugin)
    guarded = _outcome("guard", plugin.identity, partial(_guard, plugin))
    yield guarded
    if guarded.status == "failed":
        return

    program = build_driver(plugin, sanitize=True)
    with tempfile.TemporaryDirectory(prefix="rimm-plugin-") as folder:
        snapshots = [Path(folder, f"{index}.snapshot") for index in range(len(cases))]
        passed = True
        for case, snapshot in zip(cases, snapshots, strict=True):
            snapshot.write_bytes(snapshot_of(case))
            outcome = _outcome("case", case.name, partial(_case, plugin, case, program, snapshot))
            passed &= outcome.status == "passed"
            yield outcome
        if not passed:
            return
        tasks = [task_of(plugin, case) for case in cases]
        if cases:
            stopped = partial(_completion, plugin, cases, program, snapshots)
            yield _outcome("stop", "doing nothing, or stopping half way", stopped)
        else:
            yield Outcome("case", "stops and cost", "skipped", f"there is no {cases_path(plugin)}")
            snapshots = [Path(folder, "blank.snapshot")]
            snapshots[0].write_bytes(snapshot_of(_BLANK))
            tasks = [Task(0, length=PAGE, parameters=bytes(plugin.manifest.parameter_bytes))]
        if fuzz_seconds:
            fuzz = partial(_fuzz, program, tasks, snapshots, fuzz_seconds)
            yield _outcome("fuzz", f"{fuzz_seconds} s under ASan and UBSan", fuzz)
        if cases:
            yield _outcome("cost", "the model", partial(_cost, plugin, cases, tasks, snapshots))

"""Builds `driver.c` around one plugin, and runs Tasks on it."""

import os
import re
import select
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from rimm_compiler.plan import DEFAULT_GRANULE
from rimm_compiler.plugins.loader import Catalog, Plugin
from rimm_firmware.hosted import SANITIZERS, build_program, hosted_library
from rimm_firmware.plugin_testing.cases import Case, step_of
from rimm_firmware.plugin_testing.machine import KERNEL_ROOT
from rimm_firmware.wire.messages import NO_CPU, Entry, Record, Task, decode_result, encode_bin

HANG_SECONDS = 10
_MAX_BINS = 100_000
_REPLY = struct.Struct("<IQQ")
_FUZZER = (
    *SANITIZERS,
    "-fsanitize=fuzzer",
    "-fno-omit-frame-pointer",
    "-gdwarf-4",
    "-Qunused-arguments",
    "-Wl,--wrap=rimm_access,--wrap=rimm_scratch",
)
# Debian's sanitizers have LLVM's path built in, and name no line when that is not installed.
_SYMBOLIZER = shutil.which("llvm-symbolizer") or shutil.which("addr2line") or ""
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": f'detect_leaks=0:external_symbolizer_path="{_SYMBOLIZER}"',
    "UBSAN_OPTIONS": f'print_stacktrace=1:external_symbolizer_path="{_SYMBOLIZER}"',
}


class Failure(Exception):
    """The plugin failed a test."""


def build_driver(plugin: Plugin, sanitize: bool) -> Path:
    catalog = Catalog((plugin,))
    files = hosted_library(catalog)
    # In the source, not the flags, so that all plugins share the core's objects.
    manifest = plugin.manifest
    defines = (
        f"#define RIMM_FUZZ\n#define RIMM_FUZZ_RESUMES {int(manifest.task.resume)}\n"
        f"#define RIMM_FUZZ_FINDINGS {len(manifest.findings)}\n"
        f"#define RIMM_FUZZ_TABLES {KERNEL_ROOT}\n"
    )
    source = Path(__file__).with_name("driver.c").read_bytes()
    files["Hosted/driver.c"] = defines.encode() * sanitize + source
    # The fuzzing driver stands in front of `rimm_access` itself, and never reads a capture.
    aside = b"#define __wrap_rimm_access hosted_capture_access\n#line 1\n"
    files["Hosted/capture.c"] = aside * sanitize + files["Hosted/capture.c"]
    compiler, flags = ("clang", _FUZZER) if sanitize else ("gcc", ("-O2",))
    return build_program("plugin-driver", catalog, files, compiler, flags)


def crash_summary(log: str) -> str:
    """What a sanitizer or libFuzzer said, and the frames that lie in templates."""
    lines = [line.strip() for line in log.splitlines()]
    causes = [line for line in lines if "ERROR:" in line or "runtime error:" in line]
    frames = [found[1] for line in lines if (found := re.match(r"#\d+ \S+ (.*\.j2:\d+)", line))]
    cause = re.sub(r"^==\d+== ?| on (unknown )?address .*", "", causes[0]) if causes else ""
    return "\n".join([cause, *dict.fromkeys(frames)] if cause else lines[-8:])


def task_of(plugin: Plugin, case: Case) -> Task:
    """The Task that the runtime would make of the case's call."""
    step, task = step_of(plugin, case), plugin.manifest.task
    data = b"".join(
        part if isinstance(part, bytes) else struct.pack(f"<{len(part.words)}Q", *part.words)
        for part in step.data
    )
    start, length = (step.span.start, step.span.length) if step.span else (0, 0)
    assert isinstance(start, int) and isinstance(length, int), "a case gives only numbers"
    return Task(
        0,
        cpu=0 if task.per_cpu or task.root == "cpu" else NO_CPU,
        root=0 if task.root == "cpu" else KERNEL_ROOT,
        granule_shift=(step.granule or DEFAULT_GRANULE).bit_length() - 1,
        parameters=step.parameters,
        data=data,
        start=start,
        length=length,
    )


@dataclass(frozen=True)
class Turn:
    """One Bin of a Task."""

    task: Task
    entry: Entry
    calls: int
    """How many times it called the core."""
    calls_to_last_look: int
    """How many of those came no later than its last look at the monitored system."""


@dataclass
class Answer:
    status: str = "ok"
    records: list[Record] = field(default_factory=list)
    elapsed_ns: int = 0
    suspended: bool = False
    turns: list[Turn] = field(default_factory=list)

    def of_kind(self, kind: str) -> list[Record]:
        return [record for record in self.records if record.kind == kind]


class Driver:
    def __init__(self, process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        self._process, self._log = process, log

    def run(self, machine: int, tasks: Sequence[Task], budget_us: int) -> Answer:
        """Run the Tasks one after another, each to its end or until one fails."""
        answer = Answer()
        for task in tasks:
            if answer.status == "ok":
                self._finish(machine, task, budget_us, answer)
        return answer

    def _finish(self, machine: int, task: Task, budget_us: int, answer: Answer) -> None:
        for _ in range(_MAX_BINS):
            answer.turns.append(self.turn(machine, task, budget_us))
            entry = answer.turns[-1].entry
            cursor, done = entry.cursor, entry.done
            answer.records += entry.records
            answer.elapsed_ns += entry.elapsed_ns
            answer.status = entry.status
            if answer.status != "partial":
                return
            if not done and cursor == task.cursor:
                raise Failure("it suspends without progress, and so would never finish")
            answer.suspended = True
            task = replace(task, cursor=cursor, start=task.start + done, length=task.length - done)
        raise Failure(f"it has not finished after {_MAX_BINS} Bins")

    def turn(self, machine: int, task: Task, budget_us: int, stop_at: int = 0) -> Turn:
        """One Bin. With `stop_at`, the Task returns RIMM_OK in place of that call of the core."""
        text = encode_bin([task], budget_us)
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        os.write(requests.fileno(), struct.pack("<III", machine, stop_at, len(text)) + text)
        if not select.select([replies], [], [], HANG_SECONDS)[0]:
            raise Failure("it hangs in a loop that never calls the core, and would hang a machine")
        head = replies.read(_REPLY.size)
        if len(head) < _REPLY.size:
            self._process.wait()
            self._log.seek(0)
            summary = crash_summary(self._log.read().decode(errors="replace"))
            raise Failure(summary or f"it crashed with status {self._process.returncode}")
        length, calls, to_last_look = _REPLY.unpack(head)
        (entry,) = decode_result(replies.read(length)).entries
        return Turn(task, entry, calls, to_last_look)


@contextmanager
def running(program: Path, snapshots: Sequence[Path]) -> Iterator[Driver]:
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [program, "serve", *snapshots],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | SANITIZER_OPTIONS,
        ) as process,
    ):
        try:
            yield Driver(process, log)
        finally:
            process.kill()

"""Counts the lines of the Inspector's core and primitives that tests and fuzzers reach.

It runs the core's tests, each primitive's cases with a short fuzz, and the corpora that run.py has
kept. No firmware takes part. The exit status is 1 if either share is under the goal.
"""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from run import corpus_of, inspector, primitives
from seeds import ROOT

from rimm_compiler.paths import cache_dir

GOAL = 0.9
PARTS = ("Core", "Plugins")
TESTS = ("tests/inspector", "inspector-plugins", "compiler/tests/walks/test_engine.py")

Reached = dict[str, dict[int, bool]]
"""By file and line."""


def _quietly(command: list[str]) -> str:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def exercise() -> None:
    commands = [[sys.executable, "-m", "pytest", "-q", "-m", "not lab and not full", *TESTS]]
    commands += [[*fuzzer.command, "--seconds=5"] for fuzzer in primitives()]
    for fuzzer in inspector():
        commands.append([*fuzzer.command, "-runs=0", str(corpus_of("inspector", fuzzer))])
    for command in commands:
        _quietly(command)


def count(folder: Path) -> Reached:
    profile = folder / "all.profdata"
    subprocess.run(["llvm-profdata", "merge", "-o", profile, *folder.glob("*.profraw")], check=True)
    reached: Reached = defaultdict(dict)
    for program in cache_dir("hosted", "programs").glob("counted-*"):
        export = ["llvm-cov", "export", "-format=lcov", f"-instr-profile={profile}", str(program)]
        lines: dict[int, bool] = {}
        for row in _quietly(export).splitlines():
            kind, _, value = row.partition(":")
            if kind == "SF":
                lines = reached[os.path.normpath(value)]
            elif kind == "DA":
                line, times = map(int, value.split(","))
                lines[line] = lines.get(line, False) or times > 0
    # That file is the table of primitives, or the probes that the core's tests put in its place.
    reached.pop("Plugins/rimm_primitives.c", None)
    return reached


def report(reached: Reached) -> bool:
    shares = []
    for part in PARTS:
        files = {name: lines for name, lines in reached.items() if name.startswith(f"{part}/")}
        for name, lines in sorted(files.items()):
            if missed := [str(line) for line, seen in lines.items() if not seen]:
                print(f"  {name} misses {' '.join(missed)}")
        every = [seen for lines in files.values() for seen in lines.values()]
        shares.append(sum(every) / len(every))
        print(f"{part}: {shares[-1]:.1%} of {len(every):,} lines")
    return min(shares) >= GOAL


def main() -> int:
    # Programs of older sources have other lines.
    for program in cache_dir("hosted", "programs").glob("counted-*"):
        program.unlink()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(RIMM_COVERAGE="1", LLVM_PROFILE_FILE=f"{folder}/%p%c.profraw")
        exercise()
        return 0 if report(count(Path(folder))) else 1


if __name__ == "__main__":
    sys.exit(main())

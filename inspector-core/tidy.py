"""Runs clang-tidy over the core, the hosted platform, the fuzzers and the generated plugin C."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rimm_compiler.firmware import sources
from rimm_compiler.firmware.hosted import INCLUDES, hosted_sources
from rimm_compiler.plugins import load_catalog


def tidy(unit: str, folder: str) -> str:
    """What is wrong with one file."""
    command = ["clang-tidy", "--quiet", unit, "--", "-std=gnu11", "-Wall", "-Wextra", *INCLUDES]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr if done.returncode else ""


def main() -> None:
    files = hosted_sources(load_catalog()) | sources.read_folder("fuzz", "Fuzz")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        sources.write_changed(Path(folder), files)
        shutil.copy(Path(__file__).with_name(".clang-tidy"), folder)
        units = [name for name in files if name.endswith(".c")]
        problems = "".join(pool.map(lambda unit: tidy(unit, folder), units))
    sys.exit(problems or 0)


if __name__ == "__main__":
    main()

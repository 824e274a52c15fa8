"""Runs clang-tidy over the core, the hosted platform, the fuzzers and the generated plugin C."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rimm_compiler.paths import shipped
from rimm_compiler.plugins import load_catalog
from rimm_firmware import sources
from rimm_firmware.hosted import INCLUDES, hosted_sources

FUZZERS = Path(__file__).parent / "fuzz/inspector"


def tidy(unit: str, folder: str) -> str:
    """What is wrong with one file."""
    command = ["clang-tidy", "--quiet", unit, "--", "-std=gnu11", "-Wall", "-Wextra", *INCLUDES]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr if done.returncode else ""


def main() -> None:
    files = hosted_sources(load_catalog()) | {
        f"Fuzz/{path.name}": path.read_bytes() for path in FUZZERS.glob("*.[ch]")
    }
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        sources.write_changed(Path(folder), files)
        shutil.copy(shipped("inspector-core") / ".clang-tidy", folder)
        units = [name for name in files if name.endswith(".c")]
        problems = "".join(pool.map(lambda unit: tidy(unit, folder), units))
    sys.exit(problems or 0)


if __name__ == "__main__":
    main()

"""Finds and runs the build tools."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rimm_dsl.errors import ErrorKind, RimmError

Progress = Callable[[str], None]

_ERROR = re.compile(r"\berror\b[ :]|undefined reference|multiple definition|\*\*\*")


def require(program: str, package: str) -> Path:
    found = shutil.which(program)
    if not found:
        raise RimmError(
            f"{program} is not installed", f"Install the package {package}.", ErrorKind.TOOL
        )
    return Path(found)


def find_library(compiler: Path, name: str) -> Path | None:
    """The file that the compiler would link, if it has one."""
    asked = [str(compiler), f"-print-file-name={name}"]
    found = Path(subprocess.run(asked, capture_output=True, text=True).stdout.strip())
    return found if found.is_absolute() else None


def run(
    what: str,
    command: Sequence[str | Path],
    folder: Path,
    environment: Mapping[str, str] | None = None,
    log: Path | None = None,
) -> None:
    """Run a tool. An interruption also ends its children; a failure quotes its errors."""
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        process_group=0,
    ) as process:
        try:
            output = process.communicate()[0].decode(errors="replace")
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if log:
        log.write_text(output, encoding="utf-8")
    if process.returncode:
        lines = output.splitlines()
        errors = [line for line in lines if _ERROR.search(line) and len(line) < 600]
        shown = "\n".join(errors[:12] or lines[-12:])
        raise RimmError(
            f"{what} failed:\n{shown}",
            f"The whole output is in {log}." if log else "",
            ErrorKind.TOOL,
        )

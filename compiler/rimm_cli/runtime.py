"""Runs `rimmd`, which does all the talking to nodes."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from rimm_dsl.errors import RimmError

Argument = str | int | float | Path


def rimmd_path() -> Path:
    """The `rimmd` that `RIMMD` names, else the one beside `rimm`, else the one on PATH."""
    beside = Path(sys.executable).with_name("rimmd")
    found = os.environ.get("RIMMD") or (beside if beside.exists() else shutil.which("rimmd"))
    if not found:
        raise RimmError("rimmd is not installed", "Run ./dev setup, or install the wheel.")
    return Path(found)


def become_rimmd(*arguments: Argument) -> NoReturn:
    """Hand this process over to `rimmd`: its output, signals and exit status are ours."""
    sys.stdout.flush()
    os.execv(rimmd_path(), ["rimmd", *map(str, arguments)])


@contextmanager
def _running(*arguments: Argument, stdin: int | None = None) -> Iterator[subprocess.Popen[bytes]]:
    command = [str(rimmd_path()), "--json", *map(str, arguments)]
    with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE) as process:
        try:
            yield process
        except KeyboardInterrupt:
            process.terminate()
            process.wait()
            raise


def _document(output: bytes, verb: Argument, process: subprocess.Popen[bytes]) -> Any:
    try:
        document = json.loads(output)
    except ValueError:
        process.communicate()
        raise RimmError(
            f"rimmd {verb} ended with status {process.returncode} and no answer",
            "Its own message, if any, is above.",
        ) from None
    if isinstance(document, dict) and set(document) == {"error"}:
        raise RimmError(document["error"]["cause"], document["error"]["cure"])
    return document


def ask_rimmd(*arguments: Argument) -> tuple[int, Any]:
    """Run a `rimmd` verb with `--json`; return its exit status and its document."""
    with _running(*arguments) as process:
        assert process.stdout
        document = _document(process.stdout.read(), arguments[0], process)
    return process.returncode, document


def relay_scan(*arguments: Argument, show: Callable[[Any], None]) -> int:
    """Run `rimmd scan`, `show` its document, and return its exit status.

    A scan's alerts are reported once. `rimmd` uses them up only when told that they were shown.
    """
    with _running("scan", "--relayed", *arguments, stdin=subprocess.PIPE) as process:
        assert process.stdout
        show(_document(process.stdout.readline(), "scan", process))
        sys.stdout.flush()
        process.communicate(b"shown\n")
    return process.returncode


def root_public_key() -> Path:
    """The operator's public root key, made on first use."""
    return Path(ask_rimmd("keys", "init")[1]["root_public_key"])

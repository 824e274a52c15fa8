"""Runs `rimmd`, which does all the talking to nodes."""

import json
import os
import shutil
import subprocess
import sys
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


def ask_rimmd(*arguments: Argument) -> tuple[int, Any]:
    """Run a `rimmd` verb with `--json`; return its exit status and its document."""
    command = [str(rimmd_path()), "--json", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            output, _ = process.communicate()
        except KeyboardInterrupt:
            process.terminate()
            process.wait()
            raise
    try:
        document = json.loads(output)
    except ValueError:
        raise RimmError(
            f"rimmd {arguments[0]} ended with status {process.returncode} and no answer",
            "Its own message, if any, is above.",
        ) from None
    if isinstance(document, dict) and set(document) == {"error"}:
        raise RimmError(document["error"]["cause"], document["error"]["cure"])
    return process.returncode, document


def root_public_key() -> Path:
    """The operator's public root key, made on first use."""
    return Path(ask_rimmd("keys", "init")[1]["root_public_key"])

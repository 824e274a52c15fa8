"""Boots lab nodes, and runs commands in them."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_lab.machine import Machine
from rimm_lab.reports import Failure, Report
from rimm_lab.rimmd import Progress, ask_rimmd, rimmd_path, root_public_key


class Executed(Report):
    """What a shell line did in the guest."""

    status: int
    stdout: str
    stderr: str
    rebooted: bool


def machine_json(
    machine: Machine, firmware: Path | None, plugins: Sequence[Path], progress: Progress
) -> str:
    """What `rimmd lab` needs to boot `machine`. Without `firmware`, that is built if need be."""
    # Imported here, so that what only talks to a running node starts quickly.
    from rimm_firmware import build_firmware
    from rimm_lab.build import describe_machine, gold_flash

    flash = gold_flash(firmware) if firmware else None
    description = describe_machine(machine, progress)
    if not flash:
        built = build_firmware(
            root_public_key(), list(plugins), progress=progress, in_band=machine.in_band
        )
        flash = gold_flash(built)
    # It is no part of the description, as it leaves no mark on a snapshot.
    board = machine.board or os.environ.get("RIMM_BOARD", "")
    return json.dumps({"firmware": str(flash), **description, "board": board})


def execute(
    folder: Path | str, line: str, *, timeout: int | None = None, hold_smis: bool = False
) -> Executed:
    """Run one shell line as root in the guest. `timeout` is in seconds."""
    answer = ask_rimmd("lab exec", folder, line, timeout=timeout, hold_smis=hold_smis)
    return Executed.model_validate(answer.document)


@contextmanager
def temporary_node(machine: str) -> Iterator[Path]:
    """A node that stops when this block ends or this process dies: its HCM watches our pipe."""
    with (
        tempfile.TemporaryDirectory(prefix="rimm-lab-") as folder,
        Path(folder, "hcm.log").open("wb") as log,
        subprocess.Popen(
            [rimmd_path(), "lab", "serve", folder, "--machine", machine],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        ) as hcm,
    ):
        assert hcm.stdin and hcm.stdout
        try:
            _require_booted(hcm.stdout.readline())
            yield Path(folder)
        finally:
            hcm.stdin.close()
            hcm.wait()


def _require_booted(line: bytes) -> None:
    cure = "Boot it with `rimm lab up` to keep its console log."
    if not line:
        raise RimmError("the HCM stopped during the boot", cure, ErrorKind.TOOL)
    if "Ok" not in (report := json.loads(line)):
        failure = Failure.model_validate(report["Err"])
        raise RimmError(failure.cause, cure, failure.kind)

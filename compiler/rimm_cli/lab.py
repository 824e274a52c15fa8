"""Lab nodes for the verbs that boot one."""

import json
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.output import progress
from rimm_cli.runtime import rimmd_path, root_public_key
from rimm_dsl.errors import RimmError
from rimm_lab.machine import Machine

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The node's folder.")]
Cpu = Annotated[
    str | None, typer.Option("--cpu", metavar="MODEL", help="QEMU's CPU model.", show_default="max")
]
Cpus = Annotated[int, typer.Option("--cpus", min=1, max=64, help="How many CPUs.")]
Append = Annotated[
    str, typer.Option("--append", metavar="ARGS", help="More for the kernel's command line.")
]
Dom0 = Annotated[
    Path | None,
    typer.Option(
        "--dom0",
        metavar="IMAGE",
        help="The Linux kernel to run under xen.efi.",
        show_default="Debian's",
    ),
]
Firmware = Annotated[
    Path | None, typer.Option("--firmware", help="A flash image from `rimm firmware build`.")
]


def machine_json(machine: Machine, firmware: Path | None, plugins: Sequence[Path] = ()) -> str:
    """What `rimmd lab` needs to boot `machine`. Without `firmware`, that is built if need be."""
    # Imported here, so that `rimm lab exec` and `rimm drill` start quickly.
    from rimm_firmware import build_firmware
    from rimm_lab.build import describe_machine, gold_flash

    flash = gold_flash(firmware) if firmware else None
    description = describe_machine(machine, progress)
    if not flash:
        built = build_firmware(
            root_public_key(), list(plugins), progress=progress, in_band=machine.in_band
        )
        flash = gold_flash(built)
    return json.dumps({"firmware": str(flash), **description})


def shell_line(words: Sequence[str]) -> str:
    """One word is the line itself. Of several, those with spaces stay whole, as in `sh -c`."""
    if len(words) == 1:
        return words[0]
    return " ".join(word if word.split() == [word] else shlex.quote(word) for word in words)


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
            report = json.loads(hcm.stdout.readline() or "{}")
            if "Ok" not in report:
                cause = report.get("Err", {}).get("cause", "the HCM stopped during the boot")
                raise RimmError(cause, "Boot it with `rimm lab up` to keep its console log.")
            yield Path(folder)
        finally:
            hcm.stdin.close()
            hcm.wait()

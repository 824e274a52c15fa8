"""`rimm lab`: boot and drive a node in QEMU."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from rimm_cli.lab import Append, Cpu, Cpus, Dom0, Firmware, Folder, machine_json, shell_line
from rimm_cli.options import Json, Modules, Plugins
from rimm_cli.output import progress
from rimm_cli.runtime import Argument, become_rimmd
from rimm_lab.machine import Machine

app = typer.Typer(help="Boot and drive a node in QEMU, with real SMM.")


def _hand_over(action: str, folder: Path, as_json: bool, *rest: Argument) -> NoReturn:
    become_rimmd(*["--json"] * as_json, "lab", action, folder.absolute(), *rest)


@app.command()
def up(
    folder: Folder,
    kernel: Annotated[
        Path, typer.Option(metavar="IMAGE", help="A vmlinuz, its package, or xen.efi.")
    ],
    modules: Modules = None,
    dom0: Dom0 = None,
    cpu: Cpu = None,
    cpus: Cpus = 2,
    memory: Annotated[int, typer.Option(min=192, max=65536, help="RAM in MiB.")] = 512,
    append: Append = "",
    firmware: Firmware = None,
    plugin: Plugins = None,
    copy: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE[:/PATH]", help="Put a file or folder in the guest, in /root."),
    ] = None,
    in_band: Annotated[
        bool, typer.Option("--in-band", help="Measure through an agent in the guest, with a TPM.")
    ] = False,
    kvm: Annotated[bool, typer.Option("--kvm", help="Use KVM, not emulation.")] = False,
    qemu_arg: Annotated[list[str] | None, typer.Option(help="One more argument of QEMU's.")] = None,
    timeout: Annotated[int, typer.Option(min=1, max=900, help="Seconds allowed for a boot.")] = 300,
    as_json: Json = False,
) -> None:
    """Boot a node and its HCM in the background, and return when its shell is up."""
    machine = Machine(
        kernel, modules, cpu, cpus, memory, append, kvm, copy or (), qemu_arg or (), timeout, dom0
    )
    description = machine_json(replace(machine, in_band=in_band), firmware, plugin or ())
    progress(f"Booting {kernel}")
    _hand_over("up", folder, as_json, "--machine", description)


@app.command("exec")
def execute(
    folder: Folder,
    command: Annotated[list[str], typer.Argument(help="The shell line, after `--`.")],
    timeout: Annotated[int, typer.Option(min=1, help="Seconds until it is killed.")] = 600,
    hold_smis: Annotated[
        bool, typer.Option("--hold-smis", help="Raise no SMI while it runs.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run one shell line as root in the guest, and relay its output and status."""
    flags = ["--hold-smis"] * hold_smis
    _hand_over("exec", folder, as_json, "--timeout", timeout, *flags, "--", shell_line(command))


@app.command()
def status(folder: Folder, as_json: Json = False) -> None:
    """Show a node's state and its HCM's alerts."""
    _hand_over("status", folder, as_json)


@app.command()
def reset(folder: Folder, as_json: Json = False) -> None:
    """Reboot a node from its gold image, and wait for its shell."""
    _hand_over("reset", folder, as_json)


@app.command()
def snapshot(
    folder: Folder,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    overwrite: Annotated[bool, typer.Option("--replace", help="Replace it if it exists.")] = False,
    as_json: Json = False,
) -> None:
    """Save memory and CPU state, for the hosted Inspector."""
    _hand_over(
        "snapshot", folder, as_json, "--output", output.absolute(), *["--replace"] * overwrite
    )


@app.command()
def down(folder: Folder, as_json: Json = False) -> None:
    """Stop a node. Its Oracle and logs stay in the folder."""
    _hand_over("down", folder, as_json)

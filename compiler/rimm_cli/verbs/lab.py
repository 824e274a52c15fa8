"""`rimm lab`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import argument, flag, option
from rimm_cli.output import TERMINAL
from rimm_cli.rimmd_verbs import borrows, forward, hand_over, help_of
from rimm_lab.machine import Image, Machine

app = Verb(help_of("lab"))


@app.command(help=help_of("lab up"))
@borrows("lab up", without=["machine"])
def up(
    kernel: Annotated[
        list[Path],
        option(
            "--kernel",
            "IMAGE",
            "The kernel to boot: a vmlinuz, a UKI, packages, an unpacked root, a name such as "
            "6.1-cloud, or xen.efi.",
        ),
    ],
    modules: options.Modules = None,
    image: Annotated[
        Image, option("--image", "NAME", "The guest's root: busybox, or debian with systemd.")
    ] = Machine.image,
    disk: Annotated[
        Path | None,
        option("--disk", "FILE", "Boot the root on this raw or qcow2 disk, which stays unchanged."),
    ] = None,
    dom0: options.Dom0 = None,
    cpu: options.Cpu = None,
    cpus: options.Cpus = Machine.cpus,
    memory: Annotated[
        int, option("--memory", "MIB", "How much RAM the guest has, in MiB.", min=192, max=65536)
    ] = Machine.memory_mib,
    append: options.Append = "",
    firmware: options.Firmware = None,
    plugins: options.Plugins = None,
    copies: Annotated[
        list[str] | None,
        option("--copy", "FILE[:/PATH]", "Put a file or folder in the guest, by default in /root."),
    ] = None,
    in_band: Annotated[
        bool, flag("--in-band", "Measure through an agent in the guest, with a TPM.")
    ] = False,
    board: Annotated[
        str,
        option(
            "--board",
            "SETTINGS",
            "Look like a real board: any of save-state=intel, encryption-bit=N and mailbox=SIZE, "
            "with commas between them. The default is RIMM_BOARD.",
        ),
    ] = "",
    kvm: Annotated[bool, flag("--kvm", "Use KVM instead of emulation.")] = False,
    qemu_arguments: Annotated[
        list[str] | None, option("--qemu-arg", "ARG", "Pass one more argument to QEMU.")
    ] = None,
    timeout: Annotated[
        int, option("--timeout", "SECONDS", "The time allowed for a boot.", min=1, max=900)
    ] = Machine.boot_timeout_s,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    machine = Machine(
        kernel=Path(rimmkit.find_kernel(kernel, listener=TERMINAL).image),
        modules=modules,
        cpu=cpu,
        cpus=cpus,
        memory_mib=memory,
        append=append,
        kvm=kvm,
        copies=copies or (),
        qemu_arguments=qemu_arguments or (),
        boot_timeout_s=timeout,
        dom0=dom0,
        in_band=in_band,
        image=image,
        disk=disk,
        board=board,
    )
    described = rimmkit.lab.prepare(machine, firmware=firmware, plugins=plugins, listener=TERMINAL)
    hand_over("lab up", as_json, dir=Path(given["dir"]).absolute(), machine=described)


def _shell_line(words: Sequence[str]) -> str:
    """One word is the line itself. Of several, those with spaces stay whole, as in `sh -c`."""
    if len(words) == 1:
        return words[0]
    return " ".join(word if word.split() == [word] else shlex.quote(word) for word in words)


@app.command("exec", help=help_of("lab exec"))
@borrows("lab exec")
def execute(
    command: Annotated[list[str], argument("COMMAND", "The shell line, after `--`.")],
    as_json: options.Json = False,
    **given: Any,
) -> None:
    hand_over("lab exec", as_json, command=_shell_line(command), **given)


forward(app, "lab status")


@app.command(help=help_of("lab reset"))
@borrows("lab reset", without=["machine"])
def reset(
    kernel: Annotated[
        list[Path] | None,
        option("--kernel", "IMAGE", "Boot this Linux kernel from now on, as after an update."),
    ] = None,
    modules: options.Modules = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    if chosen := options.kernel(kernel):
        given["machine"] = rimmkit.lab.prepare_kernel(given["dir"], chosen.image, modules, TERMINAL)
    elif modules:
        raise rimmkit.RimmError("--modules goes with --kernel", "Add --kernel IMAGE.")
    hand_over("lab reset", as_json, **given)


forward(app, "lab snapshot", "lab down")

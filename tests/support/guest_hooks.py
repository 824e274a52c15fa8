"""A lab guest in which the kernel itself has registered hooks of every kind that packs look at."""

import subprocess

from harness import ROOT
from lab_nodes import booted
from rimm_compiler import api

BTF_FUNCTION = 12
WITH_IOMMU = ("--qemu-arg=-device", "--qemu-arg=intel-iommu")
# What `allowed_tracing` must name once `register` has run.
TRACED = "tcp_sendmsg,vfs_read,vfs_write,bpf_dispatcher*,__SCT__bpf_dispatcher*"
REGISTER = """
    modprobe binfmt_misc && cd /sys/kernel/tracing && echo 1 >events/sched/sched_switch/enable &&
    echo tcp_sendmsg >set_ftrace_filter && echo function >current_tracer &&
    echo 'p:entry vfs_read' >>kprobe_events && echo 'r:leave vfs_read' >>kprobe_events &&
    echo 1 >events/kprobes/enable && echo 64 >/proc/sys/kernel/tainted
"""


def idle_bpf(folder):
    source, program = ROOT / "tests/support/idle_bpf.c", folder / "idle_bpf"
    if not program.exists():
        subprocess.run(["gcc", "-static", "-o", program, source], check=True)
    return program


def booted_with_bpf(kernel, folder, *flags, function="vfs_write"):
    idle_bpf(folder)
    functions = dict(api.load_target(kernel).types._of_kind(BTF_FUNCTION))
    (folder / "function").write_text(str(functions[function]))
    copies = (
        x for name in ("idle_bpf", "function") for x in ("--copy", f"{folder / name}:/{name}")
    )
    return booted(kernel, *copies, *WITH_IOMMU, *flags)


def register(node):
    node.exec(REGISTER.strip())
    attach_bpf(node)


def attach_bpf(node):
    # Old kernels charge all of a user's BPF objects to this limit.
    node.exec("(ulimit -l unlimited; exec /idle_bpf $(cat /function)) >/tmp/bpf 2>&1 &")
    said = node.until("grep -s . /tmp/bpf")
    assert said == "attached\n", said

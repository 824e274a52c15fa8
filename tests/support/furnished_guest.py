"""A lab guest in which each Check of BPF, credentials and IMA has something to measure."""

from ima_enforcing import ENFORCE, exported
from rimm_lab.idle import IDLE, idle_program

# What `allowed_tracing` must name once `furnish` has run, and the packs to approve then.
ALSO_TRACED = "vfs_mknod,bpf_lsm_syslog"
TO_APPROVE = ("linux-hooks", "linux-bpf")


def furnishings(folder, *programs):
    """The options for `lab up`, and the settings for a scan. The guest may also run `programs`."""
    copies, settings = exported(folder, idle_program(), *programs)
    return [*copies, "--copy", f"{idle_program()}:/bin/{IDLE}"], settings


def furnish(node):
    """From then on, a kernel that has IMA runs only what `furnishings` allowed."""
    node.exec(" && ".join(f"{IDLE} {kind}" for kind in ("bpf", "suspect-bpf", "confined")))
    node.exec(f"[ ! -e /sys/kernel/security/ima ] || {{ {ENFORCE}; }}")

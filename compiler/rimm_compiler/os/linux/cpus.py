"""What a scan must learn from Linux about its CPUs."""

from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.locate import Probe

# The limit of this descriptor is what `getcpu` gives: the CPU's number, and above it the node's.
_CPUNODE_ENTRY = 15
_CPU_MASK = 0xFFF
# KVM raises this count for each virtual machine, and it lies in the image whatever KVM is built as.
_MACHINES = "preempt_notifier_key"


def cpu_number(context: Context) -> Probe:
    """Linux's number for a CPU, which need not be the firmware's. An offline CPU keeps it."""
    table = context.step("rimm.cpu_state", name="gdtr_base").word()
    limit = context.step("rimm.value", at=table + 8 * _CPUNODE_ENTRY, width=2).word()
    return Probe("the CPU's own GDT", limit & _CPU_MASK)


def guests(context: Context) -> Probe | None:
    if _MACHINES not in context.target.symbols:
        return None
    count = context.step("rimm.value", at=context.address(_MACHINES), width=4)
    return Probe(_MACHINES, count.word())

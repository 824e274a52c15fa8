"""Makes a snapshot look as if its processors used FRED, which the emulator lacks."""

import struct

from snapshot_edit import CPU_RECORD

FRED_CONFIG, RED_ZONE = 0x1D4, 1 << 6
# SYSENTER_EIP, LSTAR, CSTAR and FMASK.
_NEVER_WRITTEN = (0x176, 0xC000_0082, 0xC000_0083, 0xC000_0084)
# The stack of each level ends at the guard page of this one.
_ABOVE_STACKS = {0x1CD: "MCE", 0x1CE: "DB", 0x1CF: "NMI"}
_STACK_LEVELS = {0x1D0: 0x20_0003_0024}
_HEADER, _CR4, _IDTR, _GDTR, _MSR_COUNT = 40, 2, 4, 6, 16


def use_fred(edited, entry="asm_fred_entrypoint_user", whole_cr4=True):
    """Without `whole_cr4`, only CPUID and the IDT register tell, as in Intel's saved state."""
    cpus, ranges, metadata = struct.unpack("<III", edited.read_file(12, 12))
    for at in range(_HEADER, _HEADER + cpus * CPU_RECORD, CPU_RECORD):
        words = list(struct.unpack(f"<{CPU_RECORD // 8}Q", edited.read_file(at, CPU_RECORD)))
        words[_CR4] |= whole_cr4 << 32
        words[_IDTR : _IDTR + 2] = 0, 0
        pairs = words[_MSR_COUNT + 1 :][: 2 * words[_MSR_COUNT]]
        msrs = dict(zip(pairs[::2], pairs[1::2], strict=True)) | dict.fromkeys(_NEVER_WRITTEN, 0)
        msrs[FRED_CONFIG] = edited.address(entry) + edited.slide | RED_ZONE
        msrs |= _STACK_LEVELS
        for index, stack in _ABOVE_STACKS.items():
            above = f"cpu_entry_area.estacks.{stack}_stack_guard"
            msrs[index] = words[_GDTR] + edited.target.types.offsetof(above)
        words[_MSR_COUNT:] = len(msrs), *(word for pair in msrs.items() for word in pair)
        edited.write_file(at, struct.pack(f"<{len(words)}Q", *words))
    leaves = _HEADER + cpus * CPU_RECORD + 32 * ranges + metadata
    (count,) = struct.unpack("<I", edited.read_file(leaves, 4))
    edited.write_file(leaves, struct.pack("<I", count + 1))
    edited.write_file(leaves + 4 + 24 * count, struct.pack("<6I", 7, 1, 1 << 17, 0, 0, 0))
    # The kernel fills in only the early handlers.
    edited.write(edited.address("idt_table") + 16 * 32, bytes(16 * 224))

"""Makes a snapshot look as if its kernel tracked indirect branches, which the emulator lacks."""

S_CET, TRACKING, SHADOW_STACK = 0x6A2, 1 << 2, 1 << 0


def use_cet(machine, s_cet=TRACKING):
    """`machine` is an `OtherMachine`."""
    (features,) = (x for x in machine.leaves if (x["leaf"], x["subleaf"]) == (7, 0))
    features["edx"] |= 1 << 20
    for cpu in machine.cpus:
        cpu.registers["cr4"] |= 1 << 23
        cpu.msrs[S_CET] = s_cet
    return machine.save()

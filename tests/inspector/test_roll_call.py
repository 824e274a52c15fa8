"""Which CPUs hold the monitored system's state, and whose paging mode a Task is walked in."""

import hashlib

import pytest

from other_machine import stand
from rimm_firmware.wire.machine import PAGE, RAM_START, SMRAM, Cpu, Machine
from rimm_firmware.wire.messages import NO_CPU

TEXT = 0xFFFFFFFF81000000
RESERVED = 0x7F00_0000
LSTAR = 0xC000_0082

PROTECTED = {"cr0": 0x11, "rip": RESERVED, "rflags": 2}
LONG = PROTECTED | {"cr0": 0x8000_0011, "cr3": RESERVED + PAGE, "efer": 0xD00}
REAL = {"cr0": 0x10, "cs": 0xF000, "rip": 0xFFF0, "rflags": 2}


def statuses(probed, cpu):
    asked = [("register", 0), ("msr", LSTAR), ("translate", 1)]
    return {probed.run(name, argument, cpu=cpu).status for name, argument in asked}


@pytest.mark.parametrize("registers", [PROTECTED, LONG, REAL])
def test_a_cpu_that_waits_in_the_firmware_is_parked(start, machine, registers):
    machine.cpus[1] = Cpu(registers)
    assert statuses(start(machine), 1) == {"cpu_parked"}


@pytest.mark.parametrize(
    "registers",
    [
        PROTECTED | {"rflags": 0x202},
        PROTECTED | {"rip": RAM_START},
        PROTECTED | {"rip": SMRAM.start},
        PROTECTED | {"rip": TEXT},
        LONG | {"cr3": RAM_START},
        LONG | {"efer": 0xD01},
        REAL | {"cs": 0xFFFF},
    ],
)
def test_a_cpu_with_any_sign_of_the_os_is_measured(start, machine, registers):
    machine.cpus[1] = Cpu(registers)
    assert start(machine).run("register", 0, cpu=1).status == "ok"


def test_a_parked_cpu_that_moves_is_measured(start, machine):
    machine.cpus[1] = Cpu(PROTECTED)
    probed = start(machine)
    for moved, status in [(0, "cpu_parked"), (3, "cpu_parked"), (64, "ok"), (-64, "ok")]:
        record = Cpu(PROTECTED | {"rip": RESERVED + moved}).encode()
        probed.hosted.ask("set_cpu", (1).to_bytes(4, "little") + record)
        assert probed.run("register", 0, cpu=1).status == status


@pytest.mark.parametrize("status", ["cpu_vacant", "cpu_in_guest", "cpu_absent"])
def test_only_the_systems_own_state_is_read(start, machine, status):
    stand(machine.cpus[1], status)
    assert statuses(start(machine), 1) == {status}


def test_one_bin_tells_of_each_of_256_cpus(start):
    machine, kinds = Machine(cpus=256), ["ok", "cpu_absent", "cpu_vacant", "cpu_in_guest"] * 64
    for cpu, status in zip(machine.cpus, kinds, strict=True):
        stand(cpu, status)
    probed = start(machine)
    result = probed.channel.run([probed.task("register", 0, cpu=n) for n in range(256)], 250_000)
    assert [entry.status for entry in result.entries] == kinds


@pytest.mark.parametrize("levels", [4, 5])
def test_a_task_that_gives_its_levels_takes_no_mode_from_a_cpu(start, levels):
    machine = Machine(levels=levels)
    machine.place(TEXT, b"k" * PAGE)
    machine.cpus[0].registers["cr4"] ^= 1 << 12

    def read(root):
        entry = start(machine).run("virtual", start=TEXT, length=PAGE, cpu=NO_CPU, root=root)
        return entry.status, entry.digests

    whole = ("ok", [hashlib.sha256(b"k" * PAGE).digest()])
    assert read(machine.root) != whole
    assert read(machine.root | levels) == whole
    stand(machine.cpus[0], "cpu_in_guest")
    assert read(machine.root) == ("cpu_in_guest", [])
    assert read(machine.root | levels) == whole

"""The self-test, and the core on processors and platforms that are unlike QEMU's."""

import hashlib
import random
import struct

import pytest

from hosted_process import Hosted, hosted_program
from rimm_firmware.wire import ENUMS, name_of
from rimm_firmware.wire.machine import PAGE, RAM_START, REGISTERS, Machine
from rimm_firmware.wire.messages import NO_CPU, Task

TEXT = 0xFFFFFFFF81000000
CONTENT = random.Random(1).randbytes(8 * PAGE)
DIGESTS = [hashlib.sha256(CONTENT[at : at + PAGE]).digest() for at in range(0, 8 * PAGE, PAGE)]
TRAITS = ENUMS["trait"]
LIMITS = [REGISTERS.index(name) for name in ("idtr_limit", "gdtr_limit")]

SYSCFG, TME_ACTIVATE = 0xC0010010, 0x982
SME = {"leaf": 0x8000001F, "eax": 1, "ebx": 0x16F}  # bit 47, as on Milan
WIDTH = {"leaf": 0x80000008, "eax": 0x392E}  # 46 bits, as on Ice Lake


def with_key_bits(machine, bits):
    """CONTENT at TEXT, with these bits in CR3 and in every entry on the way."""
    machine.place(TEXT, CONTENT)
    slots = {machine.entry_address(TEXT, shift) for shift in (21, 30, 39)}
    for slot in slots | {machine.entry_address(TEXT + at) for at in range(0, len(CONTENT), PAGE)}:
        (entry,) = struct.unpack("<Q", machine.read(slot, 8))
        machine.write(slot, struct.pack("<Q", entry | bits))
    for cpu in machine.cpus:
        cpu.registers["cr3"] |= bits
    return machine


def measured(probed, **fields):
    return probed.run("virtual", start=TEXT, length=len(CONTENT), **fields).digests


@pytest.mark.parametrize(
    ("leaf", "msr", "on", "off", "mask", "used"),
    [
        (SME, SYSCFG, 1 << 23, 0, 1 << 47, 1 << 47),
        (WIDTH, TME_ACTIVATE, 6 << 32 | 3, 6 << 32 | 1, 0x3F << 40, 5 << 40),
    ],
)
def test_the_processor_says_which_bits_choose_a_key(start, machine, leaf, msr, on, off, mask, used):
    slot = machine.entry_address(TEXT)
    with_key_bits(machine, used).leaves = [leaf]
    machine.cpus[0].msrs[msr] = on
    probed = start(machine)
    assert probed.channel.board["encryption_bits"] == mask
    assert measured(probed) == DIGESTS
    assert measured(probed, cpu=NO_CPU, root=machine.root | used | 4) == DIGESTS
    found = probed.run("translate", machine.root | used, start=TEXT).records[0].words
    assert (found[1], found[5]) == (RAM_START, slot)

    machine.cpus[0].msrs[msr] = off  # the same bits are now an address outside RAM
    probed = start(machine)
    assert (probed.channel.board["encryption_bits"], measured(probed)) == (0, [])


def test_an_encryption_bit_is_no_way_into_smram(start, machine):
    machine.map(TEXT, 0x30000 | 1 << 47)
    entry = start(machine, "--encryption-bit", 47).run("read", 0, start=TEXT, length=8)
    assert entry.status == "smram"


def test_a_feigned_bit_shows_in_cr3_and_is_no_part_of_an_address(start, machine):
    machine.place(TEXT, CONTENT)
    probed = start(machine, "--encryption-bit", 51)
    assert probed.run("register", REGISTERS.index("cr3")).records[0].words[0] >> 51 == 1
    assert measured(probed) == DIGESTS


def test_intels_state_refuses_the_limits_and_gives_the_rest(start, machine):
    probed = start(machine, "--save-state", "intel")
    assert probed.channel.board["traits"] == TRAITS["intel_state"]
    assert probed.channel.board["unsaved"] == sum(1 << number for number in LIMITS)
    statuses = [probed.run("register", number).status for number in range(len(REGISTERS))]
    assert statuses == ["not_saved" if n in LIMITS else "ok" for n in range(len(REGISTERS))]


@pytest.mark.parametrize("zeroed", [None, "cr0", "cr3", "cr4", "efer", "idtr_base", "rip"])
def test_a_save_state_that_gives_a_zero_is_never_read(start, machine, zeroed):
    for cpu in machine.cpus:
        cpu.registers |= {"idtr_base": 1 << 20, "gdtr_base": 2 << 20, "rip": 3 << 20, "cs": 0x38}
        cpu.registers |= {zeroed: 0} if zeroed else {}
    probed = start(machine, "--self-test", "save-state")
    assert probed.channel.board["traits"] == (TRAITS["state_failed"] if zeroed else 0)
    assert probed.run("register", REGISTERS.index("cs")).status == ("not_saved" if zeroed else "ok")


def test_forbidden_memory_is_refused_and_the_rest_still_answers(start, machine):
    machine.place(TEXT, CONTENT)
    probed = start(machine, "--forbid", "os-memory")
    assert probed.channel.board["traits"] == TRAITS["forbidden"]
    assert probed.run("read", 0, start=TEXT, length=8).status == "forbidden"
    for name, at in (("virtual", TEXT), ("physical", RAM_START)):
        (gap,) = probed.run(name, start=at, length=PAGE).records
        assert (gap.kind, name_of("status", gap.code)) == ("gap", "forbidden")
    assert probed.run("register", 0).status == "ok"


@pytest.mark.parametrize("more", ["", ",+ssse3", ",+sse4.1", ",+ssse3,+sse4.1"])
def test_it_answers_on_a_cpu_that_has_aes_but_not_what_came_before(tmp_path, more):
    cpu = f"qemu64,+rdrand,+aes,+pclmulqdq{more}"
    (program := tmp_path / "emulated").write_text(
        f'#!/bin/sh\nexec qemu-x86_64 -cpu {cpu} "{hosted_program()}" "$@"\n'
    )
    program.chmod(0o700)
    machine = Machine()
    machine.write(RAM_START, CONTENT)
    with Hosted(program, machine.save(tmp_path / "snapshot")) as hosted:
        channel = hosted.connect()
        tasks = [Task(channel.primitives["rimm/physical"], RAM_START, len(CONTENT))] * 4
        entries = channel.run(tasks).entries
    assert entries[0].digests == DIGESTS[: len(entries[0].digests)] != []
    if more != ",+ssse3,+sse4.1":
        assert not channel.info["features"] & ENUMS["feature"]["aes_ni"]

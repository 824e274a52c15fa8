"""Deadlines, caps, several CPUs, CPU state and what may be revealed."""

import random
from dataclasses import replace

import pytest

from rimm_firmware.wire import ENUMS
from rimm_firmware.wire.machine import PAGE, RAM_START, REGISTERS, Machine
from waiting import until

LSTAR, EFER = 0xC0000082, 0xC0000080
REVEAL = ENUMS["reveal"]


def to_the_end(probed, tasks, budget_us=250_000):
    """Each Task's entries, sending it again until it has finished."""
    waiting, entries = dict(enumerate(tasks)), [[] for _ in tasks]
    while waiting:
        result = probed.channel.run(list(waiting.values()), budget_us)
        assert result.entries[0].status != "not_run"
        for (index, task), entry in zip(list(waiting.items()), result.entries, strict=True):
            entries[index].append(entry)
            if entry.status == "partial":
                left = {"start": task.start + entry.done, "length": task.length - entry.done}
                waiting[index] = replace(task, cursor=entry.cursor, **left)
            elif entry.status != "not_run":
                assert entry.status == "ok"
                del waiting[index]
    return entries


def digests(entries):
    return [digest for entry in entries for digest in entry.digests]


@pytest.fixture
def filled():
    machine = Machine(cpus=4)
    machine.write(RAM_START, random.Random(3).randbytes(1 << 20))
    return machine


def quarters(probed):
    starts = range(RAM_START, RAM_START + (1 << 20), 1 << 18)
    return [probed.task("physical", start=at, length=1 << 18) for at in starts]


def test_a_passed_deadline_leaves_one_step_and_loses_nothing(start, filled):
    probed = start(filled)
    first, second, *_ = probed.channel.run(quarters(probed), budget_us=0).entries
    assert (first.status, first.done, second.status) == ("partial", 4 * PAGE, "not_run")
    hurried, unhurried = (to_the_end(probed, quarters(probed), us) for us in (0, 250_000))
    assert list(map(digests, hurried)) == list(map(digests, unhurried))


def test_the_firmwares_caps_override_the_bins(start, filled):
    span = {"start": RAM_START, "length": 1 << 20}
    assert start(filled, "--max-bin-us", "1").run("physical", **span).done == 4 * PAGE
    capped = start(filled, "--max-task-bytes", "65536")
    assert capped.run("physical", **span).done == 65536
    assert capped.run("physical", **span, granule_shift=20).status == "too_large"


def test_a_clock_that_wraps_during_the_smi_does_not_move_the_deadline(start, filled):
    probed = start(filled)
    probed.hosted.ask("fault", bytes([ENUMS["fault"]["clock_wraps"]]))
    for _ in range(10):
        entry = probed.run("physical", start=RAM_START, length=4 << 20, budget_us=100)
        assert entry.status == "partial"


def test_an_absent_cpu_only_leaves_more_for_the_others(start, filled):
    whole, short = start(filled), start(filled, "--workers", "2", "--absent-cpu", "1")
    expected, entries = (to_the_end(probed, quarters(probed)) for probed in (whole, short))
    assert list(map(digests, entries)) == list(map(digests, expected))
    assert {entry.worker for task in entries for entry in task} == {0}


def test_several_cpus_give_the_digests_of_one(start, filled):
    alone, shared = start(filled), start(filled, "--workers", "4")
    expected, workers = list(map(digests, to_the_end(alone, quarters(alone)))), set()

    def several_worked():
        entries = to_the_end(shared, quarters(shared))
        assert list(map(digests, entries)) == expected
        workers.update(entry.worker for task in entries for entry in task)
        return len(workers) > 1

    # On a busy machine, a thread seldom has a core just when it is wanted.
    until(several_worked, every=0)
    one_cpu = shared.channel.run(quarters(shared), options=ENUMS["option"]["one_cpu"])
    assert {entry.worker for entry in one_cpu.entries} == {0}


@pytest.mark.parametrize("workers", ["1", "4"])
def test_a_full_result_resumes_from_the_cursor(start, filled, workers):
    probed = start(filled, "--workers", workers)
    for entries in to_the_end(probed, [probed.task("count", 4000)] * 4):
        assert len(entries) > 1
        assert [r.words[0] for entry in entries for r in entry.records] == list(range(4000))


def test_a_task_that_others_crowd_out_is_sent_again(start, machine):
    probed = start(machine, "--reveals", "127")
    tasks = [probed.task("reveal", 0, REVEAL["bulk"], 10_000)] * 8
    statuses = [entry.status for entry in probed.channel.run(tasks).entries]
    assert statuses == ["ok"] * 6 + ["not_run"] * 2


def test_phases_are_timed_on_request(start, filled):
    probed = start(filled)
    assert probed.channel.run(quarters(probed)).head["hash_ns"] == 0
    head = probed.channel.run(quarters(probed), options=ENUMS["option"]["time_phases"]).head
    assert 0 < head["open_ns"] + head["translate_ns"] + head["hash_ns"] < head["elapsed_ns"]
    assert min(head["hash_ns"], head["translate_ns"], head["last_seal_ns"]) > 0


@pytest.mark.parametrize(
    ("how", "status"),
    list(
        enumerate(
            [
                *["step_limit"] * 3,  # asks and goes on; reads for ever; watches the clock
                "result_full",  # writes for ever
                "too_large",  # reads past the byte cap
                "result_full",  # a long cursor
                "inconsistent",  # claims more than its span
                "result_full",  # wants more room than a Result has
                "bad_parameters",  # an empty granule
                "inconsistent",  # says that it did not run
                "bad_parameters",  # reads past its table
            ]
        )
    ),
)
def test_the_core_stops_an_unruly_primitive(start, machine, how, status):
    probed = start(machine)
    assert probed.run("misbehave", how, start=RAM_START, budget_us=500).status == status
    assert probed.run("physical", start=RAM_START, length=PAGE).status == "ok"


def test_unknown_statuses_and_large_batches_are_refused(start, machine):
    probed = start(machine)
    assert probed.run("misbehave", 10, 99).status == "inconsistent"
    assert probed.run("buffers", *[0] * 17).status == "too_large"


def test_registers_and_msrs_are_each_cpus_own(start, machine):
    machine.cpus[0].msrs = {LSTAR: 10, 0x10: 1}
    machine.cpus[1].msrs = {LSTAR: 11, EFER: 0}
    machine.cpus[1].registers["dr7"] = 0x401
    probed = start(machine)
    assert probed.run("register", REGISTERS.index("dr7"), cpu=1).records[0].words == [0x401]
    assert [probed.run("msr", LSTAR, cpu=cpu).records[0].words for cpu in (0, 1)] == [[10], [11]]
    assert probed.run("msr", EFER, cpu=1).records[0].words == [0xD01]  # as saved, not as live
    for name, argument, status in [
        ("msr", 0x10, "msr_denied"),
        ("msr", 0x48, "msr_missing"),
        ("undeclared_msr", LSTAR, "msr_denied"),
        ("register", 16, "bad_parameters"),
    ]:
        entry = probed.run(name, argument)
        assert (entry.status, entry.detail) == (status, argument)


@pytest.mark.parametrize("cpu", [1, 2, 5000])
def test_an_absent_cpus_state_is_never_read(start, machine, cpu):
    probed = start(machine, "--absent-cpu", "1")
    for name, argument in [("register", 0), ("msr", LSTAR), ("translate", 1)]:
        entry = probed.run(name, argument, cpu=cpu)
        assert (entry.status, entry.detail, entry.records) == ("cpu_absent", cpu, [])


def test_a_value_leaves_only_if_declared_and_allowed(start, machine):
    probed = start(machine)
    for reveal, length, status in [
        (REVEAL["pointers"], 256, "ok"),
        (REVEAL["pointers"], 257, "withheld"),
        (0, 32, "ok"),
        (0, 33, "withheld"),
        (REVEAL["bulk"], 8, "withheld"),
        (REVEAL["registers"], 8, "withheld"),
    ]:
        entry = probed.run("reveal", 0, reveal, length)
        assert (entry.status, len(entry.records)) == (status, int(status == "ok"))


def test_a_finding_outlives_its_withheld_value_and_label(start, machine):
    def finding(probed, label):
        return probed.run("reveal", 1, REVEAL["pointers"], 8, start=5, parameters=label).records[0]

    bare = finding(start(machine, "--reveals", "0"), b"name")
    assert (bare.key, bare.code, bare.value, bare.label, bare.flags) == (5, 7, b"", b"", 3)
    probed = start(machine)
    assert finding(probed, b"name\0secret").label == b"name"
    assert finding(probed, b"x" * 100).label == b"x" * 64

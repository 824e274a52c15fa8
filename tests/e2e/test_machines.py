"""Healthy machines of unusual shapes are quiet, and a drill on each is still found."""

import copy
import subprocess
from contextlib import contextmanager

import pytest

from harness import ROOT, SUPPORT, rimm
from lab_nodes import booted
from other_machine import OtherMachine, stand
from rimm_compiler.loading import load_target
from waiting import until

pytestmark = pytest.mark.lab

PACKS = ("linux-core", "linux-hidden", "linux-hooks", "linux-settings")
CORE = ROOT / "examples/packs/linux-core"
ABOUT_CPUS = ("cpus", "fred", "interrupts", "kvm", "processor", "segments", "system_calls")
OWN_COPY = """
check own_copy {
  measure translate(percpu(@gdt_page))
  expect result(translate(result(cpu_state("gdtr_base"))))
}
check own_pages { measure mapping(@_stext .. @_etext, writable: false) }
"""
STAR, LSTAR, FMASK = 0xC000_0081, 0xC000_0082, 0xC000_0084
LA57, WRITE_PROTECT = 1 << 12, 1 << 16


def cpu_bundle(kernel, folder):
    """The Checks of linux-core that look at CPUs, and two more."""
    text = "".join((CORE / f"{name}.rimm").read_text() for name in ABOUT_CPUS) + OWN_COPY
    (folder / "cpus.rimm").write_text(text)
    rimm("compile", folder / "cpus.rimm", "--kernel", kernel, "-o", folder / "cpus.bundle")
    return folder / "cpus.bundle"


def noise(scan):
    """The CPUs of each changed Check's findings, and the reason of each failed one."""
    return {
        name: check["reason"] if check["status"] == "error" else cpus_of(check)
        for name, check in scan.checks.items()
        if check["status"] in ("changed", "error")
    }


def cpus_of(check):
    return {finding["cpu"] for finding in check["findings"]}


def left_out(check):
    return {one["cpu"]: one["why"] for one in check.get("cpus_left_out", [])}


def scan(bundle, *place):
    return rimm("scan", bundle, *place, "--json", status=None)


@contextmanager
def drilled(node, kind, *arguments):
    rimm("drill", kind, node.folder, *arguments)
    try:
        yield
    finally:
        rimm("drill", "undo", node.folder)


def switch_cpu(node, cpu, online):
    node.exec(f"echo {online:d} >/sys/devices/system/cpu/cpu{cpu}/online")


@pytest.fixture(scope="module")
def bundle(kernel, tmp_path_factory):
    return cpu_bundle(kernel, tmp_path_factory.mktemp("bundle"))


@pytest.fixture(scope="module")
def odd_node(kernel, tmp_path_factory):
    """Six slots: CPUs 0 and 1 are online, 2 is offline, 3 never started, and two are empty."""
    program = tmp_path_factory.mktemp("guest") / "idle_kvm"
    subprocess.run(["gcc", "-static", "-o", program, SUPPORT / "idle_kvm.c"], check=True)
    shape = ("--cpu", "EPYC", "--cpus", "4", "--qemu-arg=-smp", "--qemu-arg=4,maxcpus=6")
    options = "maxcpus=3 nokaslr clearcpuid=smap crashkernel=64M"
    with booted(kernel, *shape, "--append", options, "--copy", f"{program}:/idle_kvm") as node:
        switch_cpu(node, 2, online=False)
        node.exec("modprobe kvm-amd")
        yield node
        node.assert_alive()


def test_cpus_that_run_nothing_are_quiet_and_hide_no_drill(odd_node, bundle):
    quiet = scan(bundle, "--node", odd_node.folder)
    assert noise(quiet) == {}
    assert quiet.statuses["smap"] == "skipped"
    assert quiet.checks["write_protect"]["cpus"] == 3
    absent = {3: "not_started", 4: "empty_slot", 5: "empty_slot"}
    assert left_out(quiet.checks["write_protect"]) == absent
    assert "on CPU 2" in quiet.checks["offline_cpus"]["reason"]

    with drilled(odd_node, "register", "cr0", "--clear", "bit(16)", "--cpu", "2"):
        assert noise(scan(bundle, "--node", odd_node.folder)) == {"write_protect": {2}}
    assert noise(scan(bundle, "--node", odd_node.folder)) == {}


@pytest.mark.full
def test_every_pack_is_quiet_while_cpus_come_and_go(odd_node):
    assert noise(odd_node.scan(*PACKS)) == {}
    switch_cpu(odd_node, 2, online=True)
    back = odd_node.scan(*PACKS)
    assert set(back.statuses.values()) == {"unchanged", "skipped"}
    assert back.checks["offline_cpus"]["reason"] == "CPU 3 is not started, and was left out"
    switch_cpu(odd_node, 2, online=False)


@pytest.mark.full
def test_a_host_is_quiet_while_it_runs_a_virtual_machine(odd_node, bundle, tmp_path):
    pid = odd_node.exec("taskset 1 /idle_kvm >/tmp/kvm 2>&1 & echo $!").strip()
    assert odd_node.until("grep -s . /tmp/kvm") == "running\n"
    assert noise(odd_node.scan(*PACKS)) == {}
    with drilled(odd_node, "msr", hex(STAR), "--set", "1", "--cpu", "1"):
        assert noise(scan(bundle, "--node", odd_node.folder)) == {"syscall_segments": {1}}
    assert noise(scan(bundle, "--node", odd_node.folder)) == {}

    def caught_in_the_guest():
        rimm("lab", "snapshot", odd_node.folder, "-o", tmp_path / "snapshot")
        done = scan(bundle, "--snapshot", tmp_path / "snapshot")
        (tmp_path / "snapshot").unlink()
        return left_out(done.checks["write_protect"]).get(0) == "in_guest" and done

    assert noise(until(caught_in_the_guest)) == {}
    assert odd_node.exec(f"cat /tmp/kvm; kill {pid}") == "running\n"


@pytest.mark.full
def test_a_kernel_with_no_siblings_and_no_32_bit_programs_is_quiet(kernel_612, tmp_path):
    shape = ("--cpu", "Skylake-Client", "--qemu-arg=-smp", "--qemu-arg=4,threads=2")
    options = "nosmt maxcpus=3 ia32_emulation=0 clearcpuid=smep crashkernel=64M"
    with booted(kernel_612, *shape, "--append", options) as node:
        assert node.exec("cat /sys/devices/system/cpu/online") == "0,2\n"
        assert noise(node.scan(*PACKS)) == {}
        bundle = cpu_bundle(kernel_612, tmp_path)
        with drilled(node, "msr", "0xC0000083", "--xor", "4", "--cpu", "2"):
            assert noise(scan(bundle, "--node", node.folder)) == {"syscall_entry_32": {2}}
        node.exec("echo on >/sys/devices/system/cpu/smt/control")
        assert node.exec("cat /sys/devices/system/cpu/online") == "0-3\n"
        started = scan(bundle, "--node", node.folder)
        assert (noise(started), started.checks["idt"]["cpus"]) == ({}, 4)


class Constructed(OtherMachine):
    """The odd node's snapshot, in which addresses are those of the image, as it has no KASLR."""

    def __init__(self, original, path, bundle, target, root):
        super().__init__(original, path)
        self.bundle, self.target, self.root = bundle, target, root

    def scan(self):
        return scan(self.bundle, "--snapshot", self.save())

    def at(self, name):
        return self.target.symbols.address(name)

    def per_cpu(self, name, cpu):
        return self.at(name) + self.read(self.at("__per_cpu_offset") + 8 * cpu)

    def read(self, address):
        return self.word(self.translate(self.root, address))

    def write(self, address, word):
        self.set_word(self.translate(self.root, address), word)

    def have_virtual_machines(self):
        self.write(self.at("preempt_notifier_key"), 1)


@pytest.fixture(scope="module")
def original(odd_node, bundle, tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "odd.snapshot"
    rimm("lab", "snapshot", odd_node.folder, "-o", path)
    first = scan(bundle, "--snapshot", path)
    assert noise(first) == {}
    yield path, int(first.json["node"]["page_table_root"], 16)
    path.unlink()


@pytest.fixture
def machine(original, bundle, kernel, tmp_path):
    path, root = original
    yield Constructed(path, tmp_path / "other.snapshot", bundle, load_target(kernel), root)
    (tmp_path / "other.snapshot").unlink()


def test_a_cpu_that_is_only_listed_as_offline_is_found_and_measured(machine):
    online = machine.at("__cpu_online_mask")
    machine.write(online, 0b01)
    machine.cpus[1].registers["cr0"] ^= WRITE_PROTECT
    assert noise(machine.scan()) == {"offline_cpus": {1}, "write_protect": {1}}


def test_an_offline_cpu_that_leaves_its_loop_is_found(machine):
    machine.cpus[2].registers["rip"] = machine.at("schedule")
    assert noise(machine.scan()) == {"offline_cpus": {2}}


def test_a_cpu_that_the_kernel_never_started_is_found_once_it_runs_code_in_ram(machine):
    machine.cpus[3].registers["rip"] = machine.translate(machine.root, machine.at("_stext"))
    assert noise(machine.scan())["idtr"] == {3}


def test_a_per_cpu_variable_is_found_by_the_kernels_number(machine, tmp_path):
    machine.cpus.reverse()

    def scanned():
        return scan(machine.bundle, "--snapshot", machine.save(), "--oracle", tmp_path / "oracle")

    reversed_order = scanned()
    assert (noise(reversed_order), reversed_order.checks["own_copy"]["cpus"]) == ({}, 3)
    machine.write(machine.at("__cpu_online_mask"), 0b10)
    assert noise(scanned()) == {"offline_cpus": {3}}


def test_a_cpu_that_runs_a_guest_gives_neither_findings_nor_the_paging_mode(machine):
    guest = machine.cpus[0]
    guest.registers |= {"cr0": 0x8000_0011, "cr3": 0x1000, "cr4": LA57, "idtr_base": 0}
    guest.msrs[LSTAR] ^= 1 << 24
    stand(guest, "cpu_in_guest")
    assert "running a guest" in noise(machine.scan())["write_protect"]

    machine.have_virtual_machines()
    quiet = machine.scan()
    assert (noise(quiet), quiet.statuses["system_call_dispatch"]) == ({}, "unchanged")
    assert left_out(quiet.checks["idt"]) == {0: "in_guest", 3: "not_started"}
    assert (quiet.status, quiet.statuses["write_protect"]) == (0, "skipped")
    assert "verified on only 2 of 3 CPUs" in quiet.checks["write_protect"]["reason"]
    machine.cpus[1].registers["cr0"] ^= WRITE_PROTECT
    assert noise(machine.scan()) == {"write_protect": {1}}


@pytest.fixture
def intel_host(machine, odd_node):
    """CPU 1 has just left a guest, as KVM leaves it on Intel. Gives the words that say so."""
    (features,) = (leaf for leaf in machine.leaves if leaf["leaf"] == 1)
    features["ecx"] |= 1 << 5
    machine.have_virtual_machines()
    cpu, notifier = machine.cpus[1], machine.at("empty_zero_page")
    cpu.registers |= {"idtr_limit": 0xFFFF, "gdtr_limit": 0xFFFF, "cs": 0x10}
    restorer = int(odd_node.exec("grep -w kvm_on_user_return /proc/kallsyms").split()[0], 16)
    flags = machine.read(machine.per_cpu("current_task", 1))
    machine.write(notifier, restorer)
    machine.write(machine.per_cpu("return_notifier_list", 1), notifier + 8)
    machine.write(flags, machine.read(flags) | 1 << 11)
    for slot, index, guests in [(0, FMASK, 0x4700), (1, LSTAR, 0xFFFFF800_00400000), (3, STAR, 0)]:
        machine.write(notifier + 32 + 16 * slot, cpu.msrs[index])
        machine.write(notifier + 40 + 16 * slot, guests)
        cpu.msrs[index] = guests
    return {"callback": notifier, "flags": flags, "host_lstar": notifier + 48}


def test_a_guests_msrs_are_excused_only_while_kvm_will_restore_the_kernels(machine, intel_host):
    quiet = machine.scan()
    assert noise(quiet) == {}
    assert "kvm_holds_lstar" in quiet.checks["syscall_entry"]["reason"]
    all_three = {"syscall_entry": {1}, "syscall_segments": {1}, "syscall_flags": {1}}
    for word, bit, found in [
        ("host_lstar", 4, {"syscall_entry": {1}}),
        ("callback", 4, all_three),
        ("flags", 11, all_three),
    ]:
        before = machine.read(intel_host[word])
        machine.write(intel_host[word], before ^ 1 << bit)
        assert noise(machine.scan()) == found
        machine.write(intel_host[word], before)

    machine.cpus[1].msrs[LSTAR] ^= 0x10
    assert noise(machine.scan()) == {"syscall_entry": {1}}
    machine.cpus[1].msrs[LSTAR] ^= 0x10
    machine.cpus[1].registers["cs"] = 0x33
    assert noise(machine.scan()) == all_three | {"gdtr": {1}}
    machine.cpus[1].registers["cs"] = 0x10
    assert noise(machine.scan()) == {}


@pytest.mark.full
def test_256_cpus_are_all_measured_at_a_cost_in_proportion(machine, tmp_path):
    def scanned(count, name):
        machine.cpus = [copy.deepcopy(machine.cpus[0]) for _ in range(count)]
        machine.cpus[-1].registers["cr0"] ^= WRITE_PROTECT
        done = scan(machine.bundle, "--snapshot", machine.save(), "--oracle", tmp_path / name)
        found = noise(done)
        # The copies share one GDT, and so one of the kernel's numbers.
        assert all("the kernel calls it 0" in found.pop(x) for x in ("offline_cpus", "own_copy"))
        assert (found, done.checks["own_pages"]["cpus"]) == ({"write_protect": {count - 1}}, count)
        return done.json["bins"]["tasks"]

    assert scanned(256, "many") <= 32 * scanned(8, "few")

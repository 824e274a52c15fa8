"""Few shipped Checks trust the first value that they see. The others hold it to a rule."""

import pytest

from harness import rimm
from other_machine import OtherMachine
from rimm_compiler import api
from rimm_firmware.wire.machine import PAGE

PACKS = ("linux-core", "linux-settings")
TRUSTING = {"boot_written_data", "selinux_enforcing", "modules_disabled", "kexec_load_disabled"}
TRUSTING |= {"kptr_restrict", "ptrace_scope"}
# These Checks came after the first 44 of the two packs, and compare with what they saw before.
LATER = {"module_protected_data", "interrupt_handlers", "kernel_taint"}
LATER |= {"iommu_switches", "iommu_domains"}
OF_CPUS = {"idtr", "idt", "gdtr", "gdt"}
SYSCTLS = {"dmesg_restrict", "randomize_va_space", "sysctl_unprivileged_bpf_disabled"}
SYSCTLS |= {"dac_mmap_min_addr"}
BY_RULE = OF_CPUS | SYSCTLS | {"lockdown", "module_signatures", "core_pattern"}
LSTAR = 0xC000_0082


@pytest.mark.parametrize("which", ["kernel", "kernel_612"])
def test_at_most_six_trust_their_first_value_and_each_says_why(request, which):
    target = api.load_target(request.getfixturevalue(which))
    checks = [check for pack in PACKS for check in api.check(pack, target).checks]
    recording = [x for x in checks if x.judge and x.judge.kind in ("baseline", "track")]
    trusting = {x.name: x for x in recording if not x.initially and x.name not in LATER}
    assert set(trusting) == TRUSTING and len(TRUSTING) <= 6
    assert {x.name for x in recording if x.initially} == BY_RULE
    for check in trusting.values():
        assert "Its first value is trusted, because" in " ".join(check.description.split())


class Unscanned(OtherMachine):
    """A machine that no scan has seen yet."""

    def __init__(self, original, folder, target, bundle):
        super().__init__(original, folder / "node.snapshot")
        self.folder, self.symbols, self.bundle, self.before = folder, target.symbols, bundle, []
        self.slide = self.cpus[0].msrs[LSTAR] - self.symbols.address("entry_SYSCALL_64")
        self.root = self.translate(self.cpus[0].registers["cr3"] & -PAGE, self.at("init_top_pgt"))
        self.oracle = "--oracle", folder / "oracle.sqlite"

    def at(self, name):
        return self.symbols.address(name) + self.slide

    def read(self, address):
        return self.word(self.translate(self.root, address))

    def write(self, address, content):
        for at, byte in enumerate(content, address):
            place = self.translate(self.root, at)
            self.before.append((place, self.word(place)))
            self.set_word(place, self.word(place) & ~0xFF | byte)

    def undo(self):
        while self.before:
            self.set_word(*self.before.pop())

    def boot_with(self, options):
        self.write(self.read(self.at("saved_command_line")), f"{options}\0".encode())

    def scan(self):
        place = "--snapshot", self.save(), "--site", self.folder / "site.toml", *self.oracle
        return rimm("scan", self.bundle, *place, "--json", status=None)

    def not_unchanged(self):
        return {name: x for name, x in self.scan().statuses.items() if x != "unchanged"}


@pytest.fixture(scope="module")
def bundle(kernel, tmp_path_factory):
    """A trigger is the way to take single Checks from another pack."""
    folder = tmp_path_factory.mktemp("first")
    names = [f"{'core' if name in OF_CPUS else 'settings'}.{name}" for name in sorted(BY_RULE)]
    triggers = [f"trigger t{n} {{ detect {name} }}" for n, name in enumerate(names)]
    imports = ["import linux-core as core", "import linux-settings as settings"]
    (folder / "first.rimm").write_text("\n".join(imports + triggers))
    rimm("compile", folder / "first.rimm", "--kernel", kernel, "-o", folder / "first.bundle")
    return folder / "first.bundle"


@pytest.fixture
def machine(snapshot, kernel, bundle, tmp_path):
    (tmp_path / "site.toml").write_text("format = 1\n")
    unscanned = Unscanned(snapshot, tmp_path, api.load_target(kernel), bundle)
    yield unscanned
    unscanned.path.unlink()


@pytest.mark.lab
def test_a_change_made_before_the_first_scan_is_found_and_never_becomes_the_baseline(machine):
    registers = machine.cpus[1].registers
    machine.boot_with("lockdown=integrity module.sig_enforce=1 -- norandmaps")
    for name in SYSCTLS:
        machine.write(machine.at(name), bytes(4))
    machine.write(machine.at("core_pattern"), b"|/tmp/x\0")
    gate = machine.at("idt_table") + 16 * 100
    machine.write(gate, machine.read(gate + 16).to_bytes(8, "little"))
    machine.write(registers["gdtr_base"] + 7 * 8 + 5, b"\xec")
    registers |= {"idtr_limit": 0x1FFF, "gdtr_limit": 0xFF}
    for _ in range(2):
        assert machine.not_unchanged() == dict.fromkeys(BY_RULE, "changed")

    machine.undo()
    registers |= {"idtr_limit": 0xFFF, "gdtr_limit": 0x7F}
    assert machine.scan().statuses == dict.fromkeys(BY_RULE, "unchanged")
    # From then on, a value that the rule would allow is a change too.
    machine.write(machine.at("kernel_locked_down"), b"\x01")
    machine.write(machine.at("core_pattern"), b"|/usr/bin/x\0")
    assert machine.not_unchanged() == {"lockdown": "changed", "core_pattern": "changed"}


@pytest.mark.lab
def test_the_settings_of_other_healthy_machines_are_verified_at_first_sight(machine):
    machine.boot_with("norandmaps sysctl.kernel.dmesg_restrict=0 xlockdown=integrity")
    for name, value in [
        ("randomize_va_space", 0),
        ("dmesg_restrict", 0),
        ("sysctl_unprivileged_bpf_disabled", 1),
        ("dac_mmap_min_addr", 4096),
    ]:
        machine.write(machine.at(name), value.to_bytes(4, "little"))
    machine.write(machine.at("core_pattern"), b"|/usr/share/apport/apport -p%p\0")
    checks = machine.scan().checks.values()
    assert {(x["status"], x["vouched_by"]) for x in checks} == {("unchanged", "rule")}


@pytest.mark.lab
def test_a_weaker_setting_that_is_intended_is_accepted_or_approved_and_then_held(machine):
    weakened = dict.fromkeys(("dmesg_restrict", "randomize_va_space"), "changed")
    for name in weakened:
        machine.write(machine.at(name), bytes(4))
    (finding,) = machine.scan().checks["randomize_va_space"]["findings"]
    assert finding["approval"]["content"] == "randomize_va_space = 0"
    (machine.folder / "site.toml").write_text(
        'format = 1\n[[approve]]\ncheck = "linux-settings.randomize_va_space"\n'
        'content = "randomize_va_space = 0"\nreason = "for benchmarks"\n'
    )
    (waiting,) = (
        one
        for one in rimm("baseline", "show", *machine.oracle, "--json").json["baselines"]
        if one["check"] == "dmesg_restrict"
    )
    rimm("baseline", "accept", "dmesg_restrict", *machine.oracle, "--node", waiting["node"])
    assert machine.not_unchanged() == {}
    machine.undo()
    assert machine.not_unchanged() == weakened

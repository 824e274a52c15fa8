"""linux-core and linux-settings: their drills are detected, and they watch the right variables."""

import pytest

from harness import rimm
from lab_nodes import booted

pytestmark = pytest.mark.lab

PACKS = ("linux-core", "linux-settings")
# In the reasons of the tests that need a scene, or what this machine lacks. Other tests run those.
NOT_HERE = ("runs commands", "no IOMMU", "the processor lacks it", "does not use FRED")
# The kernel's own way to change what each Check of linux-settings watches. Some cannot be undone.
SWITCHES = {
    "modprobe_path": ("/proc/sys/kernel/modprobe", "/nonexistent"),
    "poweroff_cmd": ("/proc/sys/kernel/poweroff_cmd", "/nonexistent"),
    "core_pattern": ("/proc/sys/kernel/core_pattern", "|/nonexistent"),
    "module_signatures": ("/sys/module/module/parameters/sig_enforce", "1"),
    "apparmor_mode": ("/sys/module/apparmor/parameters/mode", "complain"),
    "kptr_restrict": ("/proc/sys/kernel/kptr_restrict", "1"),
    "dmesg_restrict": ("/proc/sys/kernel/dmesg_restrict", "0"),
    "randomize_va_space": ("/proc/sys/kernel/randomize_va_space", "1"),
    "ptrace_scope": ("/proc/sys/kernel/yama/ptrace_scope", "1"),
    "sysctl_unprivileged_bpf_disabled": ("/proc/sys/kernel/unprivileged_bpf_disabled", "1"),
    "dac_mmap_min_addr": ("/proc/sys/vm/mmap_min_addr", "8192"),
    "kexec_load_disabled": ("/proc/sys/kernel/kexec_load_disabled", "1"),
    "modules_disabled": ("/proc/sys/kernel/modules_disabled", "1"),
    "lockdown": ("/sys/kernel/security/lockdown", "integrity"),
}


def not_passed(*arguments):
    """The tests that did not pass, with their reasons, of a run in which most did."""
    tests = rimm("test", *PACKS, *arguments, "--json").json["tests"]
    assert len(tests) > 40
    return {x["name"]: x["reason"] for x in tests if x["status"] != "passed"}


@pytest.mark.parametrize(
    "series", ["", pytest.param("_612", marks=pytest.mark.full)], ids=["6.1", "6.12"]
)
def test_every_drill_is_detected_on_a_snapshot(request, series):
    kernel, snapshot = (request.getfixturevalue(x + series) for x in ("kernel", "snapshot"))
    left = not_passed("--kernel", kernel, "--snapshot", snapshot)
    lacking = ("dummy", "macsec", *NOT_HERE)
    assert all(any(x in reason for x in lacking) for reason in left.values()), left


@pytest.mark.full
@pytest.mark.parametrize("name", ["node", "node_612"])
def test_every_drill_that_a_kernel_survives_is_detected_from_smm(request, name):
    node = request.getfixturevalue(name)
    left = not_passed("--kernel", node.kernel, "--node", node.folder)
    assert all(any(x in reason for x in ("would crash", *NOT_HERE)) for reason in left.values()), (
        left
    )


@pytest.mark.full
def test_settings_outlive_a_reboot_and_follow_the_kernels_own_switches(kernel_612):
    with booted(kernel_612) as node:
        node.scan("linux-settings")
        rimm("lab", "reset", node.folder)
        assert set(node.scan("linux-settings").statuses.values()) == {"unchanged"}
        node.exec(" && ".join(f"printf '{value}' > {path}" for path, value in SWITCHES.values()))
        statuses = node.scan("linux-settings", status=1).statuses
        assert {name for name, status in statuses.items() if status == "changed"} == set(SWITCHES)

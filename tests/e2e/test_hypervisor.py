"""Running guests that are measured through QEMU's monitor, and not from SMM."""

import pytest

from fleet_harness import Fleet
from harness import rimm
from hosted_process import hosted_program
from stock_guest import libvirt_guest, qemu_guest
from waiting import until

pytestmark = pytest.mark.lab

PACK = """
check function { every 1s measure code(extent(@__x64_sys_vhangup)) }
check protected { every 1s measure register(cr0, mask: bit(16)) expect bit(16) }
check entry { every 1s measure msr(0xC000_0082) expect @entry_SYSCALL_64 }
check restricted { every 1s measure value(@dmesg_restrict, width: 4) expect 1 }
"""
HEALTHY = dict.fromkeys(("function", "protected", "restricted"), "unchanged") | {"entry": "skipped"}


@pytest.fixture
def scan(kernel, tmp_path):
    (pack := tmp_path / "own.rimm").write_text(PACK)
    place = ["--kernel", kernel, "--oracle", tmp_path / "oracle"]
    return lambda *flags, **options: rimm("scan", pack, *place, *flags, **options)


def test_a_scan_says_that_the_hypervisor_measured_and_sees_a_change(node, scan):
    monitor = ["--qmp", node.folder / "qmp.sock", "--json"]
    clean = scan(*monitor)
    assert (clean.json["node"]["transport"], clean.statuses) == ("hypervisor", HEALTHY)
    assert "not SMM" in clean.json["node"]["caveats"][0]
    try:
        node.exec("echo 0 >/proc/sys/kernel/dmesg_restrict")
        assert scan(*monitor, status=1).statuses == HEALTHY | {"restricted": "changed"}
    finally:
        node.exec("echo 1 >/proc/sys/kernel/dmesg_restrict")
    assert "by the hypervisor, and not from SMM" in scan(*monitor[:-1]).stdout


@pytest.mark.full
def test_a_running_guest_is_given_time_and_a_snapshot_is_not(node, snapshot, kernel, tmp_path):
    (pack := tmp_path / "own.rimm").write_text("""
        check unreadable { measure value(deref(@empty_zero_page)) expect 0 }
        check wrong { settle 5s measure value(@empty_zero_page) expect 1 }
    """)

    def tasks(*place):
        done = rimm("scan", pack, "--kernel", kernel, *place, "--json", status=1)
        assert done.statuses == {"unreadable": "error", "wrong": "changed"}
        return [one["tasks"] for one in done.json["bins"]["by_check"].values()]

    # Eight tries of two steps are all that either Check gets without waiting.
    assert max(tasks("--snapshot", snapshot)) <= 16 < min(tasks("--qmp", node.folder / "qmp.sock"))


def test_a_socket_that_is_not_there_is_named(scan, tmp_path):
    error = scan("--qmp", tmp_path / "none", "--json", status=2).json["error"]
    assert error["kind"] == "unreachable" and "-qmp unix:" in error["cure"]


@pytest.mark.full
def test_the_shipped_packs_pass_on_stock_firmware_with_a_cpu_not_started(kernel, tmp_path):
    packs = ["linux-core", "linux-hidden", "linux-hooks", "linux-settings"]
    with qemu_guest(kernel, "pti=on maxcpus=1") as guest:
        place = ["--kernel", kernel, "--qmp", guest.qmp, "--oracle", tmp_path / "oracle"]
        done = rimm("scan", *packs, *place, "--json")
    assert list(done.statuses.values()).count("unchanged") >= 35
    assert done.checks["write_protect"]["cpus_left_out"] == [{"cpu": 1, "why": "not_started"}]


@pytest.mark.full
def test_the_daemon_watches_a_guest_through_a_change_and_a_reboot(kernel, tmp_path):
    with qemu_guest(kernel) as guest, Fleet(tmp_path, kernel) as fleet:
        fleet.nodes["a"] = {"group": "all", "qmp": guest.qmp}
        settings = {"hosted_inspector": hosted_program(), "groups": fleet.group(PACK)}
        daemon = fleet.daemon(**settings).start()

        def is_healthy():
            checks = daemon.node("a").get("checks", [])
            return {x["subject"].split(".")[-1]: x["status"] for x in checks} == HEALTHY

        until(is_healthy)
        assert daemon.node("a")["measured_by"] == "hypervisor"
        guest.type("echo 0 >/proc/sys/kernel/dmesg_restrict")
        (alert,) = until(daemon.alerts)
        assert alert["title"].endswith("(by the hypervisor)")
        guest.type("reboot -f")
        until(lambda: guest.boots() == 2 and is_healthy())
        until(lambda: len(daemon.alerts(resolved=True)) > 1)
        assert sorted(x["kind"] for x in daemon.alerts(resolved=True)) == ["changed", "reboot"]


@pytest.mark.full
def test_a_libvirt_guest_is_measured_by_its_name(kernel, scan):
    with libvirt_guest(kernel, "Ann's guest") as env:
        assert scan("--libvirt", "Ann's guest", "--json", env=env).statuses == HEALTHY
        error = scan("--libvirt", "another", "--json", env=env, status=2).json["error"]
        assert "another" in error["cause"] and "virsh list" in error["cure"]

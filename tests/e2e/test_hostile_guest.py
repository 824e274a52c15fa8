"""Whatever our own guest does to the mailbox, the SMI port or its page tables, it is noticed."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import SUPPORT, rimm
from lab_nodes import booted, described
from rimm_lab.rimmd import root_public_key
from waiting import ended, frozen, until

pytestmark = pytest.mark.lab

PACK = "check wp { measure register(cr0, mask: bit(16)) expect bit(16) }"
FIND_MAILBOX = "ln -s $(dirname $(grep -l 0x1110 /sys/bus/pci/devices/*/device)) /run/mailbox"
SMRAM = 0x30000
GAVE_UP = b"\3\0"


@pytest.fixture(scope="module")
def guest(kernel, tmp_path_factory):
    tool = tmp_path_factory.mktemp("meddler") / "meddler"
    source = SUPPORT / "mailbox_meddler.c"
    subprocess.run(["gcc", "-static", "-O1", "-o", tool, source], check=True)
    with booted(kernel, "--cpu", "max,la57=off", "--copy", f"{tool}:/bin/meddler") as node:
        node.exec(FIND_MAILBOX)
        yield node


@pytest.fixture(scope="module")
def scan(guest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pack")
    (folder / "wp.rimm").write_text(PACK)
    rimm("compile", folder / "wp.rimm", "--kernel", guest.kernel, "-o", folder / "wp.bundle")
    return lambda status=0: rimm(
        "scan", folder / "wp.bundle", "--node", guest.folder, "--json", status=status
    )


def alerts(scan):
    return {alert["kind"]: alert["message"] for alert in scan.json["alerts"]}


def test_a_flood_of_replayed_bins_is_counted_and_starves_no_real_one(guest, scan):
    scan()
    guest.exec("meddler smi 500")
    flooded = scan(status=1)
    assert flooded.statuses == {"wp": "unchanged"}
    assert alerts(flooded).keys() == {"surplus_smis", "rejects"}
    assert all(message.endswith(": 500") for message in alerts(flooded).values())
    guest.exec("meddler fill 0x1000; meddler smi 1")
    assert alerts(scan(status=1))["rejects"].endswith(": 1")
    assert alerts(scan()) == {}


def test_a_replayed_response_gives_no_verdict(guest, scan):
    guest.exec("for cpu in 1 2; do taskset $cpu meddler replay >/run/replay$cpu & done")
    try:
        guest.until("[ -s /run/replay1 -a -s /run/replay2 ]")
        # The guest has to win a race, and on a busy host it may lose every one of a short scan.
        replayed = until(lambda: (done := scan(status=None)).status and done)
    finally:
        guest.exec("killall meddler")
        guest.until("! pidof meddler")
    assert replayed.status in (1, 2)
    assert "alters the mailbox" in replayed.stdout
    # A request that was sent again while its SMI was on its way may have been counted.
    assert scan(status=None).statuses == {"wp": "unchanged"}


def test_a_moved_bar_is_an_alert(guest, scan):
    # Byte 0x1c of the configuration space holds bits 32 to 39 of the BAR.
    config = "of=/run/mailbox/config bs=1 seek=28 conv=notrunc"
    guest.exec("dd if=/run/mailbox/config of=/run/bar bs=1 skip=28 count=1")
    guest.exec(rf"printf '\177' | dd {config}")
    moved = scan(status=2)
    guest.exec(f"dd if=/run/bar {config}")
    assert "moved or switched off the mailbox" in moved.json["error"]["cause"]
    back = scan(status=1)
    assert back.statuses == {"wp": "unchanged"}
    assert "moved" in alerts(back)["hcm"]


def test_page_tables_that_lead_into_smram_reveal_nothing(guest, tmp_path):
    pack = tmp_path / "smram.rimm"
    guest.exec("modprobe dummy")
    page = "0x" + guest.exec("grep -w dummy_netdev_ops /proc/kallsyms").split()[0]
    # Linux leaves the first slots of the kernel's half to a hypervisor.
    pack.write_text(f"""
        check as_data {{ measure memory(address({page}), length: 8) }}
        check as_table {{ measure memory(address(0xffff800000000000), length: 8) }}
    """)
    assert guest.scan(pack, status=2).statuses == {"as_data": "baselined", "as_table": "error"}
    rimm("drill", "page", guest.folder, page, "--clear", "0xffffffffff000", "--set", SMRAM)
    rimm("drill", "memory", guest.folder, "@init_top_pgt + 8*256", "--value", SMRAM | 0x63)
    redirected = guest.scan(pack, status=2)
    rimm("drill", "undo", guest.folder)
    for check in redirected.checks.values():
        assert (check["status"], check["findings"]) == ("error", [])
        assert "SMRAM" in check["reason"]
    assert guest.scan(pack, status=2).statuses["as_data"] == "unchanged"
    guest.assert_alive()


def test_a_rotated_key_revokes_the_old_one_once_it_has_been_used(guest, scan, tmp_path):
    (tmp_path / "wp.rimm").write_text(PACK)
    rotated = {"RIMM_KEYS": shutil.copytree(root_public_key().parent, tmp_path / "keys")}
    rimm("keys", "rotate", env=rotated)
    scan()
    assert guest.scan(tmp_path / "wp.rimm", env=rotated).statuses == {"wp": "unchanged"}
    error = scan(status=2).json["error"]
    assert "revoked" in error["cause"]
    assert "rimm keys rotate" in error["cure"]
    rimm("lab", "reset", guest.folder)  # this firmware was built before the rotation
    guest.exec(FIND_MAILBOX)
    assert scan(status=None).statuses == {"wp": "unchanged"}


def test_a_planted_key_is_an_alert_and_is_not_accepted_after_a_reboot(guest, scan):
    planted = "04" * 65
    before = described(guest.folder)
    guest.exec("meddler key")
    noticed = scan(status=1)
    assert "outside the boot window" in alerts(noticed)["hcm"]
    assert noticed.statuses == {"wp": "unchanged"}

    guest.exec("reboot -f")
    after = described(guest.folder)
    assert after["state"]["key"] not in (planted, before["state"]["key"])
    assert after["alerts"] == []
    assert ended(before["qemu_pid"])
    assert scan().json["node"]["rebooted"]


def test_a_panic_is_reported_though_the_guest_still_answers_smis(guest, scan):
    crash = rimm("lab", "exec", guest.folder, "--", "echo c >/proc/sysrq-trigger", status=2)
    assert "the guest panicked: sysrq triggered crash" in crash.stderr
    assert "panicked" in alerts(scan(status=1))["hcm"]
    assert "panicked" in rimm("lab", "status", guest.folder, status=1).stdout


def test_a_dead_qemu_is_an_error_and_down_still_works(guest, scan):
    qemu = described(guest.folder)["qemu_pid"]
    os.kill(qemu, signal.SIGKILL)
    assert ended(qemu)
    assert "QEMU ended" in scan(status=2).json["error"]["cause"]
    assert "QEMU ended" in rimm("lab", "exec", guest.folder, "--", "true", status=2).stderr
    assert rimm("lab", "down", guest.folder, "--json").json == {"stopped": True}


def has_written_to_ram(qemu):
    """The first sign that the firmware runs, long before the Inspector offers its key."""
    return int(re.search(r"RssShmem:\s*(\d+)", Path(f"/proc/{qemu}/status").read_text())[1]) > 512


@pytest.mark.full
def test_a_missed_window_is_an_error_until_the_next_reset(kernel, tmp_path):
    pack = tmp_path / "wp.rimm"
    pack.write_text(PACK)
    with booted(kernel) as node:
        node.begin_reboot()
        boot = described(node.folder)
        until(lambda: has_written_to_ram(boot["qemu_pid"]))
        with frozen(boot["hcm_pid"]), (node.folder / "mailbox").open("r+b", 0) as mailbox:
            until(lambda: os.pread(mailbox.fileno(), 2, 6) == GAVE_UP)
            # What the OS could do once the Inspector has given up waiting.
            mailbox.write(b"RIMI\2\0\1\0" + b"\4" * 65)
        assert "missed the window" in node.scan(pack, status=2).json["error"]["cause"]
        rimm("lab", "reset", node.folder)
        assert node.scan(pack).statuses == {"wp": "unchanged"}


@pytest.mark.full
def test_a_cpu_without_randomness_cannot_be_measured(kernel, tmp_path):
    pack = tmp_path / "wp.rimm"
    pack.write_text(PACK)
    with booted(kernel, "--cpu", "qemu64") as node:
        assert "RDRAND" in node.scan(pack, status=2).json["error"]["cause"]
        node.assert_alive()

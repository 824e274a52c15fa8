"""`rimm lab` and `rimm drill`, on the shared node and on nodes that never finish booting."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import RIMM, ROOT, rimm
from inspector_socket import live_inspector
from lab_nodes import booted, described
from waiting import ended, until

pytestmark = pytest.mark.lab

PACK = "check wp { measure register(cr0, mask: bit(16)) expect bit(16) }"


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen([RIMM, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_exec_relays_both_streams_and_the_status(node):
    line = r"printf 'a\0\377\r\n'; seq 3000 | tail -n 2000; echo '$x \n' >&2; exit 7"
    done = subprocess.run([RIMM, "lab", "exec", node.folder, "--", line], capture_output=True)
    assert done.stdout == b"a\0\xff\r\n" + b"".join(b"%d\n" % n for n in range(1001, 3001))
    assert (done.stderr, done.returncode) == (b"$x \\n\n", 7)
    words = ("sh", "-c", "echo a  b; echo c", "|", "wc", "-l")
    assert rimm("lab", "exec", node.folder, "--", *words).stdout == "2\n"


def test_no_command_is_lost_when_another_ends_while_it_is_sent(node):
    rimmd = [RIMM.with_name("rimmd"), "lab", "exec", "--timeout=120", node.folder]
    lines = [f"echo {n} #{'-' * 1500}" for n in range(6)]
    jobs = [subprocess.Popen([*rimmd, line], stdout=subprocess.PIPE) for line in lines]
    assert [job.communicate()[0] for job in jobs] == [b"%d\n" % n for n in range(6)]


def test_the_guest_has_its_modules_loopback_and_file_systems(node):
    line = "modprobe veth && grep -c ^veth /proc/modules && rmmod veth && ping -qc1 localhost"
    assert node.exec(f"{line} && ls /sys/kernel/tracing/trace").startswith("1\n")


def test_a_command_that_overruns_is_killed_and_killall_spares_the_lab(node):
    late = rimm("lab", "exec", node.folder, "--timeout", 1, "--", "sleep 4321", status=2)
    assert "did not end within 1 s" in late.stderr
    until(lambda: "sleep 4321" not in node.exec("ps"))
    boot = described(node.folder)["boot_id"]
    node.exec("killall sh", status=None)
    node.assert_alive()
    assert described(node.folder)["boot_id"] == boot


def test_a_second_owner_is_refused_and_the_lab_verbs_still_work(node, tmp_path):
    (pack := tmp_path / "wp.rimm").write_text(PACK)
    with live_inspector(node.folder):
        refused = node.scan(pack, status=2, env={"RIMM_NODE_WAIT": 0})
        assert "another owner" in refused.json["error"]["cause"]
        assert rimm("drill", "register", node.folder, "idtr_limit").stdout.endswith("is 0xfff\n")
    assert (
        "already running"
        in rimm("lab", "up", node.folder, "--kernel", node.kernel, status=2).stderr
    )


@pytest.mark.full
def test_no_smi_is_raised_while_a_cpu_comes_online(node, tmp_path):
    switch = "/sys/devices/system/cpu/cpu1/online"
    line = f"echo 0 >{switch}; until rm /run/go; do usleep 50000; done; echo 1 >{switch}; echo done"
    with live_inspector(node.folder) as inspector, ThreadPoolExecutor() as pool:
        channel = inspector.connect()
        toggling = pool.submit(node.exec, line)
        try:
            node.until(f"grep -q 0 {switch}")
            held = pool.submit(channel.run, [])
            for _ in range(5):
                node.assert_alive()
            assert not held.done()
        finally:
            node.exec("touch /run/go")
        held.result()
        assert node.exec(f"cat {switch}") == "1\n"
        assert toggling.result() == "done\n"


@pytest.mark.full
def test_a_paused_node_gives_errors_and_recovers(node, tmp_path):
    (pack := tmp_path / "wp.rimm").write_text(PACK)
    with socket.socket(socket.AF_UNIX) as debugger:
        debugger.connect(str(node.folder / "gdb.sock"))
        try:
            until(lambda: described(node.folder)["paused"])
            with started("lab", "exec", node.folder, "--", "true", stderr=subprocess.PIPE) as shell:
                assert "paused" in node.scan(pack, status=2).json["error"]["cause"]
                assert b"paused" in shell.communicate()[1]
            assert "debugger" in rimm("drill", "register", node.folder, "cr0", status=2).stderr
        finally:
            debugger.sendall(b"$D;1#b0")
            until(lambda: not described(node.folder)["paused"])
    assert node.scan(pack).statuses == {"wp": "unchanged"}


def test_drills_by_hand_are_listed_and_undone_in_order(node):
    def drill(*arguments, status=0):
        return rimm(
            "drill", arguments[0], node.folder, *arguments[1:], "--json", status=status
        ).json

    slot = "0x" + node.exec("grep -w sys_call_table /proc/kallsyms").split()[0] + " + 8*39"
    (first,) = drill("memory", "@sys_call_table + 8*39", "--xor", "bit(4)")["drills"]
    (second,) = drill("memory", slot, "--value", "0")["drills"]
    original = second["changes"][0]["old"] ^ 0x10
    assert drill("list")["drills"] == [first, second]
    assert "same place" in drill("undo", first["id"], status=2)["error"]["cause"]
    assert drill("undo")["drills"] == [first, second]
    assert drill("memory", slot)["drills"][0]["changes"][0]["old"] == original
    for arguments, cause in [
        (("physical", "0x30000", "--xor", "1"), "not in the OS's RAM"),
        (("register", "cr4", "--cpu", "2"), "no CPU 2"),
        (("register", "cr0", "--set", "bit(16)"), "changed nothing"),
    ]:
        assert cause in drill(*arguments, status=2)["error"]["cause"]


def test_a_snapshot_is_sparse_and_has_the_msrs_that_the_firmware_may_read(snapshot):
    status = snapshot.stat()
    assert status.st_blocks * 512 < status.st_size / 2
    with snapshot.open("rb") as file:
        file.seek(40 + 1160 + 8 * 17)
        saved = set(memoryview(file.read(1024)).cast("Q")[::2])
    policy = tomllib.loads((ROOT / "inspector-core/policy.toml").read_text())
    # The emulated CPU lacks these.
    missing = {msr["name"] for msr in policy["msrs"] if msr["index"] not in saved}
    of_fred = {f"FRED_{name}" for name in ("CONFIG", "RSP1", "RSP2", "RSP3", "STKLVLS")}
    assert missing == {"FEATURE_CONTROL", "SPEC_CTRL", "DS_AREA", "S_CET"} | of_fred


def test_a_snapshot_replaces_a_file_only_when_asked(node, tmp_path):
    (file := tmp_path / "kept").write_text("an earlier snapshot")
    assert "--replace" in rimm("lab", "snapshot", node.folder, "-o", file, status=2).stderr
    assert file.read_text() == "an earlier snapshot"
    saved = rimm("lab", "snapshot", node.folder, "-o", file, "--replace", "--json").json
    assert file.stat().st_size == saved["bytes"]
    file.unlink()


@pytest.mark.parametrize("victim", ["interrupt", "starter", "hcm", "folder"])
def test_no_qemu_outlives_an_interrupted_boot(kernel, tmp_path, victim):
    # Longer than a socket's address can be, and awkward for QEMU's options.
    folder = tmp_path / ("a long, long name " * 8)
    with started("lab", "up", folder, "--kernel", kernel, stderr=subprocess.DEVNULL) as up:
        node = until(lambda: described(folder), within=600)
        assert node["state"] == {"kind": "booting"}
        match victim:
            case "interrupt":
                up.send_signal(signal.SIGINT)
            case "starter":
                up.kill()
            case "hcm":
                os.kill(node["hcm_pid"], signal.SIGKILL)
            case "folder":
                # The node may be making a file in it just now.
                until(lambda: shutil.rmtree(folder, ignore_errors=True) or not folder.exists())
        assert up.wait() != 0
    assert ended(node["qemu_pid"])
    assert ended(node["hcm_pid"])


def test_a_failed_boot_says_why_and_leaves_no_process(kernel, tmp_path):
    failed = rimm("lab", "up", tmp_path, "--kernel", kernel, "--cpu", "abacus", status=2)
    assert "abacus" in failed.stderr
    assert ended(json.loads((tmp_path / "lab.json").read_text())["hcm_pid"])
    assert rimm("lab", "down", tmp_path, "--json").json == {"stopped": False}
    assert "no node is running" in rimm("lab", "exec", tmp_path, "--", "true", status=2).stderr
    bad_flash = rimm("lab", "up", tmp_path, "--kernel", kernel, "--firmware", __file__, status=2)
    assert "not a flash image" in bad_flash.stderr


def test_files_that_are_not_the_labs_are_not_overwritten(kernel, tmp_path):
    (tmp_path / "mailbox").write_text("letters")
    assert "mailbox" in rimm("lab", "up", tmp_path, "--kernel", kernel, status=2).stderr
    assert (tmp_path / "mailbox").read_text() == "letters"


@pytest.mark.full
def test_the_guests_own_firmware_calls_raise_no_alarm(node):
    variables = "/sys/firmware/efi/efivars"
    node.exec(f"modprobe efivarfs && mount -t efivarfs efivarfs {variables}")
    reading = f"until [ -e /run/enough ]; do cat {variables}/* >/dev/null; done; rm /run/enough"
    node.exec(f"({reading}) &")
    try:
        with live_inspector(node.folder) as inspector:
            channel = inspector.connect()
            heads = [channel.run([]).head]

            def others_so_far():
                heads.append(channel.run([]).head)
                return heads[-1]["other_smis"] - heads[0]["other_smis"]

            until(lambda: others_so_far() >= 150, every=0.002)
    finally:
        node.exec("touch /run/enough")
        node.until("[ ! -e /run/enough ]")
        node.exec(f"umount {variables} && rmmod efivarfs")
    first, last = heads[0], heads[-1]
    assert last["other_smis"] > first["other_smis"]
    assert (last["smis"] - first["smis"], last["rejects"]) == (len(heads) - 1, first["rejects"])


@pytest.mark.full
def test_a_panic_during_boot_fails_the_command(kernel, tmp_path):
    failed = rimm("lab", "up", tmp_path, "--kernel", kernel, "--append", "rdinit=/none", status=2)
    assert "panicked while booting" in failed.stderr


@pytest.mark.full
def test_a_node_that_is_off_comes_back_with_a_reset_and_dies_with_its_hcm(kernel):
    with booted(kernel, "--cpus", 1) as node:
        assert "is off" in rimm("lab", "exec", node.folder, "--", "poweroff -f", status=2).stderr
        rimm("lab", "reset", node.folder)
        assert node.exec("nproc") == "1\n"
        processes = described(node.folder)
        os.kill(processes["hcm_pid"], signal.SIGKILL)
        assert ended(processes["qemu_pid"])

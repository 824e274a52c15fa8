"""A fleet updates its kernels: by a reboot or by kexec, to one that the daemon has or lacks."""

import shutil
import signal
import subprocess
from pathlib import PurePosixPath

import pytest

from fleet_harness import PACK, WRITE_PROTECT, Fleet, bundle
from harness import ROOT, rimm, rimmd
from lab_nodes import booted
from rimm_compiler.loading import kernel_files
from rimm_lab.initramfs import copied, data, initramfs
from snapshot_edit import EditedSnapshot
from waiting import until

OF_FOLDER = {"bundles": None, "packs": [PACK], "kernel_folder": "kernels"}
DRILL = ["cr0", "--clear", "bit(16)", "--cpu", "1"]


def release(kernel):
    return kernel_files(kernel).release


def supply(fleet, kernel):
    (fleet.folder / "kernels").mkdir(exist_ok=True)
    (fleet.folder / "kernels" / release(kernel)).symlink_to(kernel)


def kinds(daemon):
    """Of every alert that there has been."""
    return sorted(alert["kind"] for alert in daemon.alerts(resolved=True))


def is_verified(daemon, kernel):
    node = daemon.node("a")
    statuses = {check["status"] for check in node.get("checks", [])}
    known = statuses <= {"unchanged", "baselined", "skipped"} and "unchanged" in statuses
    return known and node["state"] == "watching" and release(kernel) in node["kernel"]


def test_a_missing_kernel_is_one_alert_until_it_is_supplied(fleet, kernel_612, snapshot_612):
    node = fleet.node("a")
    supply(fleet, fleet.kernel)
    (fleet.folder / "kernels/vmlinuz-cut").write_bytes(b"MZ")
    daemon = fleet.daemon(groups={"all": OF_FOLDER}).start().verified("a")
    node.reboot(snapshot_612)
    (alert,) = until(lambda: daemon.alerts())
    assert (alert["kind"], alert["detail"]["release"]) == ("no_bundle", release(kernel_612))
    assert release(kernel_612) in alert["title"]
    assert "vmlinuz-cut" in alert["detail"]["unusable"][0]
    assert "unchanged" not in daemon.node("a")["tally"]

    supply(fleet, kernel_612)
    until(lambda: is_verified(daemon, kernel_612) and not daemon.alerts(kind="no_bundle"))
    assert kinds(daemon) == ["no_bundle", "reboot"]
    until(lambda: any(release(kernel_612) in x["subject"] for x in daemon.audit("bundle added")))
    node.flip_cr0(WRITE_PROTECT)
    until(lambda: daemon.alerts(kind="changed"))


def test_a_bundle_that_comes_with_the_reboot_is_in_time(fleet, kernel_612, snapshot_612):
    node, folder = fleet.node("a"), fleet.folder / "bundles"
    folder.mkdir()
    (folder / "old.bundle").symlink_to(bundle(fleet.kernel))
    new = bundle(kernel_612)
    daemon = fleet.daemon(groups={"all": {"bundles": None, "bundle_folder": folder}})
    daemon.start().verified("a")
    (folder / "new.bundle").symlink_to(new)
    node.reboot(snapshot_612)
    until(lambda: is_verified(daemon, kernel_612) and daemon.alerts())
    assert kinds(daemon) == ["reboot"]

    (folder / "new.bundle").unlink()
    until(lambda: daemon.alerts(kind="no_bundle"))


def test_an_empty_folder_is_a_warning_and_hides_no_mistake(fleet):
    site = fleet.daemon(groups={"all": OF_FOLDER})
    assert "cannot read the folder" in rimmd("check", site.config, status=2).stderr
    (fleet.folder / "kernels").mkdir()
    assert "has no kernel yet" in rimmd("check", site.config, "--json").json["warnings"][0]
    site.configure(groups={"all": {"packs": ["linux-croe"]}})
    assert "linux-croe" in rimmd("check", site.config, status=2).stderr


def test_an_altered_kernel_is_known_and_another_build_is_not(kernel, snapshot, tmp_path):
    pack = "check wp { measure register(cr0, mask: bit(16)) expect bit(16) }"
    edited = EditedSnapshot(snapshot, kernel, pack, tmp_path)
    start, end = edited.address("__start_notes"), edited.address("__stop_notes")
    edited.write(start, bytes(end - start))
    edited.scan()
    # Another build with the same banner has other code too, and so other unwind tables.
    edited.write((edited.address("__stop_orc_unwind_ip") // 4096 - 1) * 4096, b"\xff" * 8)
    error = edited.scan(status=2).json["error"]
    assert (error["kind"], "another identity" in error["cause"]) == ("other_kernel", True)
    edited.undo()
    edited.scan()


def test_a_wrong_kernel_is_answered_with_the_right_release(kernel, kernel_612, snapshot_612):
    done = rimm("scan", bundle(kernel), "--snapshot", snapshot_612, status=2)
    assert f"it gives its release as {release(kernel_612)}" in done.stderr


def test_another_kernel_in_the_same_boot_is_a_notice_once(fleet, kernel_612, snapshot_612):
    def scan(kernel):
        document = rimmd("scan", bundle(kernel), "--node", node.folder).json
        return [notice["kind"] for notice in document["notices"]]

    node = fleet.node("a")
    assert scan(fleet.kernel) == []
    boot_id = node.boot_id
    node.reboot(snapshot_612)
    node.boot_id = boot_id
    assert (scan(kernel_612), scan(kernel_612)) == (["kexec"], [])


def test_a_start_that_only_the_kernel_claims_is_said_and_hides_no_change(
    kernel, snapshot, tmp_path
):
    pack = """check text { measure code(extent(@schedule)) }
    check seen { measure memory(extent(@schedule)) baseline boot }"""
    with EditedSnapshot(snapshot, kernel, pack, tmp_path) as edited:
        canary = edited.address("init_task") + edited.target.types.offsetof(
            "task_struct.stack_canary"
        )
        edited.write(canary, b"restart!")
        edited.write(edited.address("schedule") + 32, b"\x90" * 8)
        done = edited.scan(status=1)
        (notice,) = done.json["notices"]
        assert (notice["kind"], "own word" in notice["message"]) == ("kexec", True)
        assert done.statuses == {"text": "changed", "seen": "changed"}
        assert edited.scan(status=1).json["notices"] == []


def watching(fleet, node, packs):
    """A daemon with the default times, but that it is quicker to notice and to resolve."""
    return fleet.daemon(
        nodes={"a": {"group": "all", "lab": node.folder}},
        groups={"all": OF_FOLDER | {"packs": packs}},
        alerts={"recheck": "2s", "silence_after": "5m", "stale_after_periods": 1000},
        budget={"bins_per_second": 200},
    )


def assert_a_drill_is_found(daemon, node):
    rimm("drill", "register", node.folder, *DRILL)
    until(lambda: daemon.alerts(kind="changed"), within=600)
    rimm("drill", "undo", node.folder)
    until(lambda: not daemon.alerts(kind="changed"), within=600)
    node.assert_alive()


@pytest.mark.lab
@pytest.mark.full
def test_a_lab_node_is_rebooted_into_another_kernel(tmp_path, kernel, kernel_612):
    with booted(kernel) as node, Fleet(tmp_path, kernel) as fleet:
        supply(fleet, kernel)
        daemon = watching(fleet, node, ["linux-core", "linux-settings"]).start()
        until(lambda: is_verified(daemon, kernel), within=900, every=1)
        supply(fleet, kernel_612)
        rimm("lab", "reset", node.folder, "--kernel", kernel_612)
        assert node.exec("modprobe dummy && uname -r").strip() == release(kernel_612)
        until(lambda: is_verified(daemon, kernel_612), within=900, every=1)
        assert kinds(daemon) == ["reboot"]
        assert_a_drill_is_found(daemon, node)


def kexec_tools(tools, kernel):
    """The flags of a node that can start `kernel`, and the line with which it does."""
    tools.mkdir()
    source = ROOT / "tests/support/kexec.c"
    subprocess.run(["gcc", "-static", "-o", tools / "kexec", source], check=True)
    shutil.copy(kernel, tools / "vmlinuz")
    # The second kernel gets the tools too, so that it can start itself once more.
    files = dict(copied(tools, PurePosixPath("/tools")))
    files["tools/initramfs"] = data(initramfs({}))
    (tools / "initramfs").write_bytes(initramfs(files))
    line = 'cd /tools; ./kexec vmlinuz initramfs "$(cat /proc/cmdline)"'
    return ("--copy", f"{tools}:/tools"), line


@pytest.mark.lab
@pytest.mark.full
def test_a_kexec_into_the_same_place_is_noticed_by_a_scan_and_by_a_daemon(tmp_path, kernel):
    flags, kexec = kexec_tools(tmp_path / "tools", kernel)
    with booted(kernel, *flags, "--append", "nokaslr") as node, Fleet(tmp_path, kernel) as fleet:
        packs = "linux-core", "linux-hidden", "linux-hooks", "linux-settings"
        before = node.scan(*packs).json["node"]
        node.exec(kexec)
        after = node.scan(*packs).json
        assert after["node"]["kernel_base"] == before["kernel_base"]
        assert [notice["kind"] for notice in after["notices"]] == ["kexec"]

        supply(fleet, kernel)
        daemon = watching(fleet, node, ["linux-core"]).start()
        until(lambda: is_verified(daemon, kernel), within=900, every=1)
        daemon.process.send_signal(signal.SIGSTOP)
        node.exec(kexec)
        daemon.process.send_signal(signal.SIGCONT)
        until(lambda: daemon.alerts(kind="kexec"), within=900, every=1)
        # Only the kernel says that it started again, so what its boot wrote needs an operator.
        (changed,) = until(lambda: daemon.alerts(kind="changed"), within=900, every=1)
        assert changed["subject"] == "linux-core.boot_written_data"
        daemon.rimmd("baseline", "accept", "boot_written_data", "--node", "a", status=0)
        until(lambda: is_verified(daemon, kernel), within=900, every=1)
        until(lambda: not daemon.alerts(kind="changed"), within=900, every=1)
        assert kinds(daemon) == ["changed", "kexec"]
        assert_a_drill_is_found(daemon, node)


@pytest.mark.lab
@pytest.mark.full
def test_a_kexec_is_noticed_and_the_new_kernel_verified(tmp_path, kernel, kernel_612):
    flags, kexec = kexec_tools(tmp_path / "tools", kernel_612)
    with booted(kernel, *flags) as node, Fleet(tmp_path, kernel) as fleet:
        supply(fleet, kernel)
        supply(fleet, kernel_612)
        daemon = watching(fleet, node, ["linux-core"]).start()
        until(lambda: is_verified(daemon, kernel), within=900, every=1)
        boot_id = daemon.node("a")["boot_id"]
        node.exec(kexec)
        until(lambda: is_verified(daemon, kernel_612), within=900, every=1)
        assert (kinds(daemon), daemon.node("a")["boot_id"]) == (["kexec"], boot_id)

        # A daemon that is held up misses the lab's word that the node is booting. So it must find
        # out in mid-session, as on hardware. The kernel is now the same one, at another place.
        daemon.process.send_signal(signal.SIGSTOP)
        node.exec(kexec)
        daemon.process.send_signal(signal.SIGCONT)
        until(lambda: daemon.alerts(kind="kexec")[0]["count"] == 2, within=900, every=1)
        until(lambda: is_verified(daemon, kernel_612), within=900, every=1)
        assert kinds(daemon) == ["kexec"]
        assert_a_drill_is_found(daemon, node)

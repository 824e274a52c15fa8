"""The `linux-files` pack against real firmware."""

import hashlib

import pytest

from guest_programs import allow_busybox, install_idler, start
from harness import rimm
from ima_story import START_IMA, ima_story
from lab_nodes import booted
from workload import repeating

pytestmark = pytest.mark.lab

CHURN = "ls / | cat; sh -c 'sleep 0.05' & /bin/busybox true; wait"
LOG = "cat /sys/kernel/security/ima/ascii_runtime_measurements"
MEASURE_READS = "measure func=FILE_CHECK mask=MAY_READ fowner=77"


def findings(node, allowed):
    return node.scan("linux-files", *allowed, status=1).checks["running_code"]["findings"]


def assert_clean(node, allowed):
    check = node.scan("linux-files", *allowed).checks["running_code"]
    assert check["status"] == "unchanged", check
    assert check["records"] > 100


@pytest.fixture(params=["node", pytest.param("node_612", marks=pytest.mark.full)])
def guest(request):
    return request.getfixturevalue(request.param)


def test_an_unlisted_program_and_a_patched_page_are_named(guest, tmp_path):
    allowed = allow_busybox(tmp_path)
    install_idler(guest)
    idler, sleeper = start(guest, "/tmp/idler"), start(guest, "/bin/busybox sleep 3000")
    try:
        # Its first page of code ran once, at the start. The write makes the page a private copy.
        area = guest.exec(f"grep -m1 r-xp /proc/{sleeper}/maps").split("-")[0]
        page = int(area, 16)
        guest.exec(f"printf Z | dd of=/proc/{sleeper}/mem bs=1 seek={page} conv=notrunc")
        assert {(x["label"], x["address"]) for x in findings(guest, allowed)} == {
            (f"idler {idler} idler", "0x400000"),
            (f"busybox {sleeper} busybox", hex(page)),
        }
    finally:
        guest.exec(f"kill {idler} {sleeper}; rm /tmp/idler")
    assert_clean(guest, allowed)


def test_the_pack_s_drills_pass_on_a_snapshot(kernel, snapshot, tmp_path):
    place = ("--kernel", kernel, "--snapshot", snapshot, "--json")
    tests = rimm("test", "linux-files", *allow_busybox(tmp_path), *place).json["tests"]
    skipped = {test["name"]: test["reason"] for test in tests if test["status"] != "passed"}
    assert "it needs a policy" in skipped.pop("a file with another digest is seen")
    assert "no signing key" in skipped.pop("a rule that no longer demands a signature is seen")
    # The others that are left write a policy or start a process, which takes a scene.
    assert (len(tests), len(skipped)) == (11, 4)


def test_a_list_without_pages_or_with_a_bad_signature_is_never_clean(kernel, snapshot, tmp_path):
    sums, path = tmp_path / "sums", tmp_path / "list"
    sums.write_text(f"{hashlib.sha256().hexdigest()}  /empty\n")
    rimm("allowlist", "build", "--sha256sum", sums, "-o", path)
    scan = ("scan", "linux-files", "--kernel", kernel, "--snapshot", snapshot, "--json")
    check = rimm(*scan, "--set", f"allowlist={path}", status=2).checks["running_code"]
    assert (check["status"], "no page digests" in check["reason"]) == ("skipped", True)

    path.write_text(path.read_text().replace("/empty", "/other"))
    assert "was altered" in rimm(*scan, "--set", f"allowlist={path}", status=2).output


@pytest.mark.full
def test_processes_that_come_and_go_raise_no_alarm(guest, tmp_path):
    allowed = allow_busybox(tmp_path)
    with repeating(guest, churn=CHURN):
        for _ in range(15):
            assert_clean(guest, allowed)


@pytest.mark.full
def test_ima_is_appraised_on_6_12(kernel_612, tmp_path):
    with booted(kernel_612) as node:
        ima_story(node, tmp_path)


@pytest.mark.full
def test_what_ima_logs_on_a_healthy_machine(kernel, tmp_path):
    (tmp_path / "empty.log").touch()
    allowed = allow_busybox(tmp_path, tmp_path / "empty.log")

    def appraisal(*settings, status):
        return node.scan("linux-files", *allowed, *settings, status=status).checks["ima_appraisal"]

    with booted(kernel, "--append", "ima_policy=critical_data") as node:
        node.exec(START_IMA.replace("printf '", f"printf '{MEASURE_READS}\\n"))
        assert "kernel_version" in node.exec(LOG)
        assert appraisal(status=0)["status"] == "unchanged"

        log = "/tmp/" + "a-long-name-" * 7 + ".log"
        node.exec(f"touch {log}; chown 77 {log}; exec 5>>{log}; cat {log}")
        (finding,) = appraisal(status=1)["findings"]
        assert (finding["label"], "violation" in finding["message"]) == (log, True)
        approved = "--set", f'ima_violations=["{log}"]'
        assert appraisal(*approved, status=0)["status"] == "unchanged"
        site = "--site", tmp_path / "site.toml"
        rimm("approve", finding["approval"]["id"], "--reason", "a log", *site)
        assert appraisal(*site, status=0)["approved"][0]["approval"]["content"].endswith('.log"')

        # The approval is of violations alone, and not of whatever that file may hold.
        folder = "/tmp/containerd/" + "io.containerd.snapshotter.v1.overlayfs/" * 4
        scripts = [f"{folder}one.sh", f"{folder}two.sh", log]
        for script in scripts:
            node.exec(f"mkdir -p {folder}; printf '#!/bin/sh\\n#{script}' >{script}")
            node.exec(f"chmod +x {script}; {script}")
        assert [x["label"] for x in appraisal(*approved, status=1)["findings"]] == scripts
        found = appraisal(*site, status=1)["findings"]
        assert [x["label"] for x in found] == scripts
        rimm("approve", found[0]["approval"]["id"], "--reason", "a script", *site)
        assert [x["label"] for x in appraisal(*site, status=1)["findings"]] == scripts[1:]


@pytest.mark.full
def test_a_log_of_sha_1_digests_is_an_error(kernel, tmp_path):
    with booted(kernel, "--append", "ima_hash=sha1") as node:
        node.exec(START_IMA)
        check = node.scan("linux-files", *allow_busybox(tmp_path), status=2).checks["ima_appraisal"]
        assert (check["status"], check["findings"]) == ("error", [])
        assert "ima_hash=sha256" in check["reason"]

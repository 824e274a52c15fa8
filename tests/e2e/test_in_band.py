"""A node with no BMC: real firmware, swtpm, and the agent on a serial port."""

import hashlib
import os
import shutil
import signal
import struct
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from agent_line import Wire
from fleet_harness import Fleet, bundle
from harness import ROOT, rimm
from hcm_process import serving
from lab_nodes import Node, booted, described
from receivers import Webhook
from rimm_firmware import build_firmware
from rimm_lab.rimmd import root_public_key
from waiting import ended, until

pytestmark = pytest.mark.lab

PIN = "attestation-key.json"
ANOTHER_TPM = ROOT / "tests/formats/in-band/attestation-key-1.json"
LOG = "/sys/kernel/security/tpm0/binary_bios_measurements"
LABEL = b"rimm inspector 1"
WRITE_PROTECT = ["cr0", "--clear", "bit(16)", "--cpu", "1"]
PACK = """
check calls { measure memory(@sys_call_table, length: 2048) }
check write_protect { measure register(cr0, mask: bit(16))
                      expect bit(16) }
"""


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    (path := tmp_path_factory.mktemp("in-band") / "small.rimm").write_text(PACK)
    return path


@pytest.fixture(scope="module")
def spare_port():
    with tempfile.TemporaryDirectory(prefix="rimm-") as folder:
        yield Path(folder, "ttyS3")


@pytest.fixture(scope="module")
def _in_band(kernel, spare_port):
    port = ["--qemu-arg=-serial", f"--qemu-arg=unix:{spare_port},server=on,wait=off"]
    with booted(kernel, "--in-band", *port) as running:
        rimm("hcm", "pin", running.folder)
        yield running


@pytest.fixture
def in_band(_in_band):
    yield _in_band
    _in_band.assert_alive()


@pytest.fixture
def unpinned(in_band, tmp_path):
    """The same node, from a folder that has pinned nothing."""
    (tmp_path / "hcm.sock").symlink_to(in_band.folder / "hcm.sock")
    return Node(tmp_path, in_band.kernel)


def refusal(node, pack):
    return node.scan(pack, status=2).json["error"]["cause"]


def troubles(node, *flags, status=1):
    notes = rimm("doctor", "--node", node, *flags, "--json", status=status).json["notes"]
    return {n["subject"]: f"{n['detail']} {n['cure']}" for n in notes if n["status"] != "ok"}


def put(node, content, path):
    node.exec(f"echo {content.hex()} | xxd -r -p > {path}")


def mailbox_of(node):
    return int(node.exec("od -An -tx8 -j56 -N8 /sys/firmware/acpi/tables/UEFI"), 16)


def event_log(node):
    return bytes.fromhex(node.exec(f"xxd -p {LOG}"))


@contextmanager
def showing_log(node, log):
    put(node, log, "/tmp/log")
    node.exec(f"mount --bind /tmp/log {LOG}")
    try:
        yield
    finally:
        node.exec(f"umount {LOG}")


@contextmanager
def swapped_key(node):
    """Changes the first byte of the key's x. Gives the real key, and the one in the mailbox."""
    real = bytes.fromhex(described(node.folder)["state"]["key"])
    write = f"xxd -r -p | dd of=/dev/mem bs=1 seek={mailbox_of(node) + 9} conv=notrunc"
    node.exec(f"echo {real[1] ^ 1:02x} | {write}")
    try:
        yield real, bytes([real[0], real[1] ^ 1, *real[2:]])
    finally:
        node.exec(f"echo {real[1]:02x} | {write}")


def children(folder):
    """The ids of the HCM's child processes, by name."""
    tasks = Path(f"/proc/{described(folder)['hcm_pid']}/task")
    pids = [pid for task in tasks.iterdir() for pid in (task / "children").read_text().split()]
    return {Path(f"/proc/{pid}/comm").read_text().strip(): int(pid) for pid in pids}


def test_clean_then_tampered_then_clean_and_always_marked(in_band, pack, tmp_path):
    in_band.scan(pack)
    clean = in_band.scan(pack, "--strict", "--evidence", tmp_path / "evidence")
    assert clean.json["node"]["transport"] == "in_band"
    assert (
        clean.json["node"]["attested_by"]
        == rimm("hcm", "pin", in_band.folder, "--json").json["name"]
    )
    assert "sees each Bin coming" in clean.json["node"]["caveats"][0]
    assert [check["in_band"] for check in clean.json["checks"]] == [True, True]
    assert "sees each Bin coming" in rimm("verify", tmp_path / "evidence").stdout

    rimm("drill", "register", in_band.folder, *WRITE_PROTECT)
    rimm("drill", "memory", in_band.folder, "@sys_call_table + 8*39", "--xor", "1")
    try:
        assert set(in_band.scan(pack, status=1).statuses.values()) == {"changed"}
    finally:
        rimm("drill", "undo", in_band.folder)
    in_band.exec("killall rimm-agent")  # its successor goes on counting the SMIs
    text = rimm("scan", pack, "--kernel", in_band.kernel, "--node", in_band.folder).stdout
    assert "In-band: the monitored OS sees each Bin coming" in text
    assert "2 unchanged" in text
    assert list(troubles(in_band.folder, status=0)) == ["in-band"]


def test_the_mailbox_is_reserved_and_the_inspector_will_not_read_it(in_band, tmp_path):
    mailbox = mailbox_of(in_band)
    ranges = [
        line.split()[0].split("-")
        for line in in_band.exec("grep Reserved /proc/iomem").splitlines()
    ]
    assert any(int(a, 16) <= mailbox and mailbox + 0x3FFFF <= int(b, 16) for a, b in ranges)
    (own := tmp_path / "own.rimm").write_text(
        f"check own {{ measure physical({mailbox}, length: 4KiB) }}"
    )
    assert "not RAM" in in_band.scan(own, status=2).checks["own"]["reason"]


def test_nothing_is_measured_until_the_right_tpm_is_pinned(unpinned, pack):
    assert "no attestation key is pinned" in refusal(unpinned, pack)
    assert "rimm hcm pin" in troubles(unpinned.folder)["TPM"]
    shutil.copy(ANOTHER_TPM, unpinned.folder / PIN)
    assert "not the pinned one" in refusal(unpinned, pack)
    assert "--replace" in rimm("hcm", "pin", unpinned.folder, status=2).stderr
    assert (unpinned.folder / PIN).read_text() == ANOTHER_TPM.read_text()
    rimm("hcm", "pin", unpinned.folder, "--replace")
    assert unpinned.scan(pack).statuses["write_protect"] == "unchanged"


def test_a_swapped_key_is_refused_whatever_the_log_says(in_band, pack):
    log = event_log(in_band)
    with swapped_key(in_band) as (real, other):
        assert "not the one that the firmware recorded" in refusal(in_band, pack)
        digests = [hashlib.sha256(LABEL + key).digest() for key in (real, other)]
        with showing_log(in_band, log.replace(real, other).replace(*digests)):
            assert "does not match the quote" in refusal(in_band, pack)
    assert not in_band.scan(pack).json["node"]["rebooted"]


def test_an_attached_node_works_on_either_line_and_refuses_a_replayed_quote(
    in_band, spare_port, pack, tmp_path
):
    attached = Node(tmp_path / "attached", in_band.kernel)
    attach = ["attach", attached.folder, "--emulated", "--json"]
    in_band.exec("rimm-agent /dev/ttyS3 & echo $! > /tmp/spare")
    try:
        until(lambda: "-icanon" in in_band.exec("stty -F /dev/ttyS3"))
        with closing(Wire(spare_port)) as wire, serving(*attach, "--serial", wire.port):
            rimm("hcm", "pin", attached.folder)
            assert (attached.folder / PIN).read_text() == (in_band.folder / PIN).read_text()
            assert attached.scan(pack).statuses["write_protect"] == "unchanged"
            wire.replay = True
            assert "the quote is stale" in refusal(attached, pack)
            second = rimm("hcm", *attach, "--serial", wire.port, status=2)
            assert "already running" in second.output
        # The command fails at first, as `ssh` does while a node boots.
        with closing(Wire(spare_port)) as wire:
            line = 'test -e "$0" || exit; exec 3<&0; cat <&3 >"$1" & exec cat "$1"'
            with serving(*attach, "--", "sh", "-c", line, tmp_path / "up", wire.port):
                assert "rimm-agent runs" in troubles(attached.folder)["agent"]
                (tmp_path / "up").touch()
                attached.scan(pack, "--strict")
    finally:
        in_band.exec("kill $(cat /tmp/spare)")
    assert not (attached.folder / "hcm.sock").exists()


def test_a_daemon_marks_its_alerts_and_raises_one_for_a_swapped_key(in_band, tmp_path):
    operator, server, pinned = tmp_path / "operator", tmp_path / "server", tmp_path / "web.json"
    rimm("hcm", "certify", server, "--host", "127.0.0.1", "--credentials", operator)
    serve = ["--credentials", server, "--listen", "127.0.0.1:0", "--node", in_band.folder, "--json"]
    with serving("serve", *serve) as remote, Fleet(tmp_path, in_band.kernel) as fleet:
        address, hook = remote["address"], fleet.own(Webhook())
        assert "attestation_key" in troubles(address, "--credentials", operator)["TPM"]
        rimm("hcm", "pin", address, "--credentials", operator, "--attestation-key", pinned)
        daemon = fleet.daemon(
            credentials=operator,
            outputs={"webhook": hook.url},
            nodes=None,
            groups={"all": {"bundles": [bundle(in_band.kernel)]}},
        )
        daemon.rimm("node", "add", "web", "--hcm", address, "--attestation-key", pinned)
        assert "sees each Bin coming" in daemon.rimm("node", "enrol", "web").stdout
        assert daemon.start().verified("web").node("web")["in_band"]
        assert "watching (in-band)" in daemon.rimm("status", status=None).stdout
        rimm("drill", "register", in_band.folder, *WRITE_PROTECT)
        try:
            until(lambda: hook.events("changed"))
            (alert,) = daemon.alerts(kind="changed")
        finally:
            rimm("drill", "undo", in_band.folder)
        assert alert["title"].endswith("(in-band)")
        assert alert["detail"]["findings"] and alert["detail"]["caveats"]
        with swapped_key(in_band):
            (alert,) = until(lambda: daemon.alerts(kind="hcm"))
            assert "attestation is refused" in alert["title"]
        until(lambda: daemon.node("web")["state"] == "watching")
        assert daemon.alerts(kind="reboot") == []
        assert daemon.stop() == 0


def test_a_key_after_the_separator_is_refused_and_a_reboot_needs_no_new_pin(in_band, pack):
    before, old = in_band.scan(pack).json["node"], children(in_band.folder)
    log = event_log(in_band)
    with swapped_key(in_band) as (_, other):
        digest = hashlib.sha256(LABEL + other).digest()
        extend = struct.pack(">HIIIIIHBHIH", 0x8002, 65, 0x182, 6, 9, 0x40000009, 0, 0, 0, 1, 11)
        put(in_band, extend + digest, "/tmp/extend")
        in_band.exec("dd if=/tmp/extend of=/dev/tpmrm0")
        event = struct.pack("<IIIH32sI", 6, 12, 1, 11, digest, 81) + LABEL + other
        with showing_log(in_band, log + event):
            assert "recorded after the separator" in refusal(in_band, pack)
    assert "does not match the quote" in refusal(in_band, pack)

    rimm("lab", "reset", in_band.folder)
    scan = in_band.scan(pack)
    after = scan.json["node"]
    assert scan.statuses == {"calls": "baselined", "write_protect": "unchanged"}
    assert after["rebooted"] and after["identity"] != before["identity"]
    assert after["attested_by"] == before["attested_by"]
    assert "swtpm" in old and all(map(ended, old.values()))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ([], "one line to the agent"),
        (["--serial", "/dev/null"], "Name a serial port"),
        (["--", "/no/such/program"], "cannot run"),
    ],
)
def test_a_line_that_cannot_work_is_refused_at_once(tmp_path, line, words):
    assert words in rimm("hcm", "attach", tmp_path, *line, status=2).stderr
    assert not (tmp_path / "hcm.sock").exists()


@pytest.mark.full
def test_it_keeps_the_rules_of_every_transport(in_band):
    rimm("hcm", "conform", in_band.folder, "--reset")


@pytest.mark.full
def test_a_silent_agent_is_an_error_and_may_come_back(in_band, pack):
    in_band.exec("killall -STOP rimm-agent")
    try:
        assert "did not answer within" in refusal(in_band, pack)
    finally:
        in_band.exec("killall -CONT rimm-agent")
    in_band.scan(pack)


@pytest.mark.full
def test_lockdown_is_named(kernel):
    with booted(kernel, "--in-band", "--append", "lockdown=integrity") as node:
        assert "lockdown" in troubles(node.folder)["agent"]


@pytest.mark.full
def test_other_firmware_is_named_and_a_killed_hcm_leaves_no_process(kernel):
    with booted(kernel, "--in-band", "--firmware", build_firmware(root_public_key())) as node:
        assert "--in-band" in troubles(node.folder)["agent"]
        started = children(node.folder)
        os.kill(described(node.folder)["hcm_pid"], signal.SIGKILL)
        assert len(started) == 2 and all(map(ended, started.values()))


@pytest.mark.full
def test_linux_6_12_a_snapshot_and_the_guests_own_reboot(kernel_612, pack, tmp_path):
    with booted(kernel_612, "--in-band") as node:
        rimm("hcm", "pin", node.folder)
        node.scan(pack)
        rimm("lab", "snapshot", node.folder, "-o", tmp_path / "snapshot")
        rimm("scan", pack, "--kernel", kernel_612, "--snapshot", tmp_path / "snapshot")
        (tmp_path / "snapshot").unlink()
        node.exec("reboot -f")
        assert node.scan(pack).json["node"]["rebooted"]

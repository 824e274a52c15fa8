"""Scans and drills on what real boards have and QEMU lacks. None of this runs on a board."""

import runpy
from functools import partial

import pytest

from harness import ROOT, rimm
from inspector_socket import live_inspector
from lab_nodes import booted
from rimm_compiler.fetch.sources import fetch_edk2
from rimm_compiler.pack import linux_pack_names
from rimm_firmware.wire.messages import Task
from rimm_lab.xen import fetch_xen
from waiting import until
from wire_client import Channel, Credentials
from wire_parts import WINDOW, carry

DEMO = runpy.run_path(ROOT / "examples/demo/demo.py")
BOARD = "save-state=intel,encryption-bit=47,mailbox=4KiB"
LIKE_A_BOARD = {"RIMM_BOARD": BOARD}
LINUX_PACKS = linux_pack_names()

TABLES = """
check idtr { measure register(idtr) }
check gdtr { measure register(gdtr) }
check gates { measure table(idtr) }
check segments { measure table(gdtr, length: 64) }
check handlers {
  measure pointers(result(register(idtr)), count: 8, gates: true, within: @_stext .. @_etext)
}
check page { measure mapping(@_stext .. @_etext, writable: false) }

test "base" { tamper register(idtr, xor: 0x1000, cpu: 1) expect idtr changed }
test "other base" { tamper register(gdtr, xor: 0x1000, cpu: 1) expect gdtr changed }
test "last gate" { tamper memory(@idt_table + 4080, xor: 1) expect gates changed }
test "limit" { tamper register(idtr_limit, xor: 0x1000) expect idtr changed }
"""


def notes(node, status=0):
    found = rimm("doctor", "--node", node.folder, "--json", status=status).json["notes"]
    return {note["subject"]: note for note in found}


def assert_only_limits_go_unseen(*arguments):
    """Every test and drill has the same outcome as without the likeness."""

    def outcomes(env):
        report = rimm("test", *arguments, "--json", env=env, timeout=3000).json
        return {(test["pack"], test["name"]): test for test in report["tests"]}

    usual, on_a_board = outcomes({"RIMM_BOARD": ""}), outcomes(LIKE_A_BOARD)
    assert any(test["status"] == "passed" for test in on_a_board.values())
    for name, test in on_a_board.items():
        assert test["status"] == usual[name]["status"] or "save the limit" in test["reason"]


@pytest.mark.lab
def test_without_limits_the_bases_and_entries_are_still_watched(kernel, snapshot, tmp_path):
    (pack := tmp_path / "tables.rimm").write_text(TABLES)
    place = ("--kernel", kernel, "--snapshot", snapshot, "--json")
    tests = rimm("test", pack, *place, env=LIKE_A_BOARD).json["tests"]
    assert [test["status"] for test in tests] == ["passed", "passed", "passed", "skipped"]
    assert tests[-1]["reason"] == "this processor does not save the limit of IDTR"

    with pack.open("a") as file:
        file.write("check endless { measure table(gdtr) }")
    scan = rimm("scan", pack, *place, env=LIKE_A_BOARD | {"XDG_STATE_HOME": tmp_path}, status=2)
    silent = {name for name, check in scan.checks.items() if "limit of" not in check["reason"]}
    assert silent == {"gates", "segments", "handlers", "page"}
    assert "limit of GDTR, so that was not measured" in scan.checks["gdtr"]["reason"]
    assert [name for name, status in scan.statuses.items() if status == "error"] == ["endless"]
    assert any("IDT" in anchor.upper() for anchor in scan.json["node"]["anchors"])


@pytest.mark.lab
def test_doctor_tells_what_the_firmware_found(node):
    found = notes(node)
    for subject in ("OS memory", "save state", "memory encryption", "CPUs", "workers"):
        assert found[subject]["status"] == "ok", found[subject]
    assert found["mailbox"]["detail"].endswith("µs to write")


def test_a_board_that_cannot_be_is_refused_before_the_boot(kernel, tmp_path):
    for board, cause in (("mailbox=5KiB", "PCI BAR"), ("save-state=arm", "save-state=arm")):
        refused = rimm(
            "lab", "up", tmp_path / "node", "--kernel", kernel, "--board", board, status=2
        )
        assert cause in refused.stderr
    assert "does not set a PCD" in rimm("firmware", "build", "--pcd", "a b", status=2).stderr


@pytest.mark.lab
@pytest.mark.full
@pytest.mark.timeout(7200)
def test_the_linux_packs_on_a_board(kernel):
    assert_only_limits_go_unseen(*LINUX_PACKS, "--kernel", kernel)


@pytest.mark.lab
@pytest.mark.full
def test_xen_is_found_and_watched_on_a_board(tmp_path):
    xen = fetch_xen()
    symbols = ("--symbols", f"{xen}.map")
    with booted(xen, "--board", BOARD) as node:
        node.scan("xen", *symbols)
        assert set(node.scan("xen", *symbols).statuses.values()) == {"unchanged"}
        rimm("lab", "snapshot", node.folder, "-o", tmp_path / "xen")
    assert_only_limits_go_unseen("xen", "--kernel", xen, *symbols, "--snapshot", tmp_path / "xen")


@pytest.mark.lab
@pytest.mark.full
def test_linux_with_one_system_call_anchor_is_found_on_a_board(kernel_612):
    with booted(kernel_612, "--board", BOARD, "--append", "ia32_emulation=0") as node:
        assert "error" not in node.scan("linux-core").statuses.values()


def built(tmp_path, *options):
    rimm("firmware", "build", *options, "-o", tmp_path / "firmware.fd", timeout=3000)
    return tmp_path / "firmware.fd"


def assert_both_cpus_share_a_bin(node):
    with live_inspector(node.folder) as inspector:
        smi = partial(carry, inspector.smi, window=WINDOW)
        channel = Channel(smi, inspector.identity, Credentials.issue(inspector.root))
        starts = range(0x50000, 0x90000, 0x8000)
        tasks = [Task(channel.primitives["rimm/physical"], start, 0x4000) for start in starts]
        until(lambda: {entry.worker for entry in channel.run(tasks).entries} == {0, 1})


@pytest.mark.lab
@pytest.mark.full
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("suite", "source"), [("", "sw-dispatch"), ("trixie", "gpi"), ("forky", "sw-dispatch")]
)
def test_the_demo_over_a_dispatcher_where_starting_a_cpu_blocks(kernel, tmp_path, suite, source):
    options = ("--edk2", fetch_edk2(suite), "--smi-source", source)
    image = built(tmp_path, *options, "--pcd", "PcdCpuSmmBlockStartupThisAp=TRUE")
    with booted(kernel, "--firmware", image, "--board", BOARD) as node:
        found = notes(node)
        assert "Intel 64" in found["save state"]["detail"]
        assert found["memory encryption"]["detail"].endswith(": 47")
        assert found["mailbox"]["detail"].startswith("4 KiB, for frames of 1,792 bytes")
        assert found["workers"]["detail"].startswith("up to 2 CPUs share a Bin, without")
        assert_both_cpus_share_a_bin(node)
        assert len(DEMO["run_drills"](node.folder, kernel, tmp_path, *DEMO["LONG_BINS"])) == 4
        rimm("hcm", "conform", node.folder)


@pytest.mark.lab
@pytest.mark.full
@pytest.mark.timeout(3600)
def test_a_platform_that_is_set_up_wrongly_refuses_and_lives(kernel, tmp_path):
    wrong = ("PcdCpuSmmRestrictedMemoryAccess=TRUE", "PcdRimmSaveStateLayout=2")
    with booted(kernel, "--firmware", built(tmp_path, *(f"--pcd={x}" for x in wrong))) as node:
        found = notes(node, status=1)
        assert "PcdCpuSmmRestrictedMemoryAccess" in found["OS memory"]["cure"]
        assert "PcdRimmSaveStateLayout" in found["save state"]["cure"]
        assert "forbids SMM to read" in node.scan("linux-core", status=2).output
        with live_inspector(node.folder) as inspector:
            channel = inspector.connect()
            task = Task(channel.primitives["rimm/physical"], 0x1000000, 0x1000)
            assert [record.kind for record in channel.run([task]).entries[0].records] == ["gap"]
        node.assert_alive()

"""Status 0 is earned: by something verified, under a trusted root, and reported to someone."""

import json
import os
import re
import subprocess

import pytest

from harness import RIMM, ROOT, rimm

FIRST_VALUE = "check setting { measure value(@panic_timeout, width: 4) }\n"
HOLDS = "check holds { measure register(cr0, mask: bit(16)) expect bit(16) }\n"
BROKEN = "check broken { measure register(cr0, mask: bit(16)) expect 0 }\n"
UNMAPPED = "check unmapped { measure memory(0xffff800000000000, length: 8) }\n"
KEPT = ROOT / "tests/formats/evidence-1"
RIMMD = RIMM.with_name("rimmd")


@pytest.fixture
def scan(kernel, snapshot, tmp_path):
    def run(text, *flags, status):
        (pack := tmp_path / "checks.rimm").write_text(text)
        place = ["--kernel", kernel, "--snapshot", snapshot, "--oracle", tmp_path / "oracle"]
        return rimm("scan", pack, *place, *flags, status=status)

    return run


def unheard(sink, *command, stderr=subprocess.PIPE):
    """Run a command whose standard output is a full disk, or a pipe that nobody reads."""
    if sink == "full":
        output = os.open("/dev/full", os.O_WRONLY)
    else:
        reader, output = os.pipe()
        os.close(reader)
    try:
        done = subprocess.run(command, stdout=output, stderr=stderr, text=True, timeout=600)
    finally:
        os.close(output)
    assert done.returncode == 2, done.stderr
    if done.stderr is not None:
        assert "cannot write to standard output" in done.stderr
        assert "Traceback" not in done.stderr and "panicked" not in done.stderr


def test_a_scan_that_only_recorded_first_values_says_to_scan_again(scan):
    assert "scan again" in scan(FIRST_VALUE, status=2).stdout
    assert "scan again" not in scan(FIRST_VALUE, status=0).stdout


def test_first_values_beside_something_verified_are_fine(scan):
    done = scan(FIRST_VALUE + HOLDS, "--json", status=0)
    assert done.statuses == {"setting": "baselined", "holds": "unchanged"}
    assert done.json["outcome"]["exit_status"] == 0


@pytest.mark.parametrize(
    ("text", "status"), [(HOLDS, 0), (BROKEN, 1), (HOLDS + UNMAPPED, 2), (FIRST_VALUE, 2)]
)
def test_genuine_evidence_exits_as_its_scan_did(scan, tmp_path, text, status):
    scan(text, "--evidence", tmp_path / "evidence", status=status)
    assert rimm("verify", tmp_path / "evidence", "--json", status=status).json["valid"]


def test_evidence_is_not_valid_on_its_own_word(tmp_path):
    nobody = {"RIMM_KEYS": tmp_path / "no-keys"}
    said = rimm("verify", f"{KEPT}.json", status=2, env=nobody).output
    assert "Valid" not in said and "--root" in said
    assert not rimm("verify", f"{KEPT}.json", "--json", status=2, env=nobody).json["valid"]
    assert "Valid" in rimm("verify", f"{KEPT}.json", "--root", f"{KEPT}.pub", env=nobody).stdout


def test_evidence_replaces_nothing_but_an_empty_file(scan, tmp_path):
    (file := tmp_path / "evidence").touch()
    scan(HOLDS, "--evidence", file, status=0)
    first = file.read_bytes()
    assert "never replaces" in scan(BROKEN, "--evidence", file, status=2).stderr
    assert file.read_bytes() == first
    assert json.loads(first)["rimm_evidence"]


@pytest.mark.parametrize("sink", ["full", "closed"])
@pytest.mark.parametrize(
    "command",
    [
        (RIMM, "check", "linux-settings", "--json"),
        (RIMM, "check", "linux-settings"),
        (RIMM, "check", "no-such-pack", "--json", "--help"),
        (RIMM, "schema", "pack"),
        (RIMM, "verify", f"{KEPT}.json", "--root", f"{KEPT}.pub", "--json"),
        (RIMMD, "keys", "init"),
        (RIMMD, "--help"),
    ],
    ids=lambda command: " ".join(os.path.split(word)[1] for word in command[:4]),
)
def test_output_that_cannot_be_written_is_an_error(sink, command):
    unheard(sink, *command)


@pytest.mark.parametrize("program", [RIMM, RIMMD], ids=["rimm", "rimmd"])
def test_an_error_that_cannot_be_written_anywhere_is_still_status_2(program):
    verb = "check" if program == RIMM else "verify"
    unheard("full", program, verb, "no-such-file", "--json", stderr=subprocess.STDOUT)


@pytest.mark.lab
def test_a_scans_alerts_are_used_up_only_when_they_were_written(node, tmp_path):
    (pack := tmp_path / "holds.rimm").write_text(HOLDS)
    rimm("compile", pack, "--kernel", node.kernel, "-o", bundle := tmp_path / "bundle")
    scan = ("scan", bundle, "--node", node.folder)
    rimm(*scan, status=None)
    # The Inspector counts a handshake under another root as a rejected message.
    rimm(*scan, env={"RIMM_KEYS": tmp_path / "stranger"}, status=2)
    for sink in ("full", "closed"):
        for command in ((RIMM, *scan, "--json"), (RIMM, *scan), (RIMMD, *scan, "--json")):
            unheard(sink, *command)
    assert [alert["kind"] for alert in rimm(*scan, "--json", status=1).json["alerts"]] == [
        "rejects"
    ]
    assert rimm(*scan, "--json").json["alerts"] == []


def test_the_table_counts_what_was_measured(scan):
    table = "check table { measure memory(@sys_call_table, length: 2048) }"
    said = scan(HOLDS + table, status=0).stdout
    assert re.search(r"holds +unchanged +expect +\d+ elements?, 2 CPUs", said)
    assert re.search(r"table +baselined +baseline +\d+ elements?, 2\.0 KiB", said)

"""No control character in a file name, title, label, symbol or reason makes a line of its own."""

import subprocess

import pytest

from harness import RIMM, rimm
from rimm_cli.views.scan import show_scan
from rimmkit import ScanReport

FORGERY = "x\n9 unchanged\r\x1b[2K\u2028\x85\u202e"
UNTIDY = "check  a {measure msr(unknown)}"


def assert_harmless(output):
    assert "9 unchanged" in output
    assert not [line for line in output.splitlines() if line.lstrip().startswith("9 unchanged")]
    assert output.replace("\n", "").isprintable()


def test_a_scans_table(capsys):
    words = ("message", "address", "label", "found", "expected", "owner", "site")
    finding = dict.fromkeys(words, FORGERY) | {"symbols": [FORGERY], "cpu": 1}
    check = dict.fromkeys(("pack", "name", "title", "reason"), FORGERY) | {
        "status": "changed",
        "severity": "high",
        "vouched_by": "rule",
        "findings": [finding],
        "transient": [finding],
        "withheld": [],
        "elements": 1234,
        "bytes": 2048,
        "cpus": 2,
    }
    node = dict.fromkeys(("platform", "kernel", "transport"), FORGERY)
    document = {
        "node": node | {"emulated": True, "kernel_base": "0", "cpus": 2, "caveats": [FORGERY]},
        "checks": [check],
        "triggers": [{"name": FORGERY, "status": "clear", "ran": [FORGERY]}],
        "alerts": [{"kind": "hcm", "message": FORGERY}],
        "notices": [{"kind": "rebooted", "message": FORGERY}],
        "failure": {"kind": "io", "cause": FORGERY, "cure": FORGERY},
        "bins": {"tasks": 1, "bins": 1},
        "outcome": {"exit_status": 1, "reason": ""},
    }
    show_scan(ScanReport.model_validate(document))
    assert_harmless(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("verb", "text"),
    [
        *((verb, UNTIDY) for verb in ("check", "fmt", "fmt --check", "inspect", "sign", "verify")),
        ("check", None),
    ],
)
def test_a_files_name(tmp_path, verb, text):
    path = tmp_path / f"{FORGERY}.rimm"
    if text:
        path.write_text(text)
    assert_harmless(rimm(*verb.split(), path, status=None).output)


def test_what_rimmd_prints_itself(tmp_path):
    for arguments in (["keys", "init", "--folder"], ["lab", "status"], ["scan", "--node=."]):
        command = [RIMM.with_name("rimmd"), *arguments, tmp_path / FORGERY]
        done = subprocess.run(command, capture_output=True)
        assert_harmless((done.stdout + done.stderr).decode())

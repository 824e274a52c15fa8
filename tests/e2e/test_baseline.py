"""`rimm baseline`: only a person replaces a baseline, and the Oracle remembers who."""

import re

import pytest

from fleet_harness import ALIGNMENT, bundle
from harness import FORMATS, rimm, rimmd

SAMPLE = FORMATS / "baselines-1.json"


def scan(fleet, node):
    done = rimmd("scan", bundle(fleet.kernel), "--node", node.folder, status=None)
    return done.statuses["alignment"]


@pytest.mark.lab
def test_a_change_becomes_the_baseline_only_when_it_is_accepted(fleet):
    node = fleet.node("a")
    place = ["--node", node.folder]
    assert "Scan the node first" in rimmd("baseline", "show", *place, status=2).stderr
    assert [scan(fleet, node), scan(fleet, node)] == ["baselined", "unchanged"]

    # A change that has gone cannot be accepted.
    node.flip_cr0(ALIGNMENT)
    assert scan(fleet, node) == "changed"
    node.flip_cr0(ALIGNMENT)
    assert scan(fleet, node) == "unchanged"
    assert "no such difference" in rimmd("baseline", "accept", "--all", *place, status=2).stderr

    node.flip_cr0(ALIGNMENT)
    assert [scan(fleet, node), scan(fleet, node)] == ["changed", "changed"]
    shown = rimm("baseline", "show", *place).stdout
    assert re.search(r"cpu1/\S+: 0x40000 -> 0x0", shown)
    rimmd("baseline", "accept", "alignment", "--seen", "0" * 16, *place, status=2)
    seen = re.search(r"seen (\w{16})", shown)[1]
    rimm("baseline", "accept", "--seen", seen, *place, env={"SUDO_USER": "operator"})
    assert scan(fleet, node) == "unchanged"
    (stored,) = rimmd("baseline", "show", "watch.alignment", *place, "--json").json["baselines"]
    assert (stored["origin"], stored["recorded_by"].split("@")[0]) == ("accepted", "operator")


@pytest.mark.lab
def test_a_trusted_node_provisions_one_that_was_changed_before_its_first_scan(fleet, tmp_path):
    trusted, other, file = fleet.node("a"), fleet.node("b"), tmp_path / "gold.json"
    scan(fleet, trusted)
    rimm("baseline", "export", "-o", file, "--node", trusted.folder)
    other.flip_cr0(ALIGNMENT)
    rimm("baseline", "import", file, "--node", other.folder)
    assert scan(fleet, other) == "changed"
    other.flip_cr0(ALIGNMENT)
    assert scan(fleet, other) == "unchanged"


def test_an_import_is_all_or_nothing_and_replaces_only_when_told(tmp_path):
    file, text = tmp_path / "file.json", SAMPLE.read_text()

    def imported(content, *flags, status=0):
        file.write_bytes(content.encode())
        return rimmd(
            "baseline", "import", file, "--node", tmp_path, "--json", *flags, status=status
        ).json

    assert imported(text) == {"imported": 1, "unchanged": 0}
    saved = "\ufeff" + text.replace("\n", "\r\n").replace("abcd", "ABCD").replace("00aa", "00AA")
    assert imported(saved) == {"imported": 0, "unchanged": 1}
    for wrong in ("", text[:-9], text.replace("abcd", "xyz"), text.replace('t": 1', 't": 2')):
        assert "cannot import" in imported(wrong, status=2)["error"]["cause"]
    assert "--replace" in imported(text.replace("abcd", "0000"), status=2)["error"]["cure"]
    assert imported(text) == {"imported": 0, "unchanged": 1}
    assert imported(text.replace("abcd", "0000"), "--replace")["imported"] == 1


def test_an_export_replaces_only_an_earlier_export(tmp_path):
    place, file = ["--node", tmp_path], tmp_path / "backup.json"
    rimmd("baseline", "import", SAMPLE, *place)
    refused = rimmd("baseline", "export", "-o", tmp_path / "oracle.sqlite", *place, status=2)
    assert "not an earlier export" in refused.stderr
    for _ in range(2):
        assert rimmd("baseline", "export", "-o", file, *place, "--json").json["exported"] == 1

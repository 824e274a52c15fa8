"""Whatever sits between the BEM and the real Inspector can cause an alert, never a clean scan."""

import json
import struct

import pytest

from harness import ROOT, rimm
from hcm_relay import relayed

pytestmark = pytest.mark.lab

CHALLENGE, WELCOME, RESULT, REFUSED, THROTTLED = 2, 4, 6, 7, 8


@pytest.fixture
def pack(tmp_path):
    path = tmp_path / "entry.rimm"
    path.write_text("check entry { measure msr(0xC0000082)\n expect @entry_SYSCALL_64 }")
    return path


def flipped(frame):
    return frame[:40] + bytes([frame[40] ^ 1]) + frame[41:]


def rate_limit(frame):
    return frame[:6] + struct.pack("<BBIIQI", REFUSED, 0, 4, 0, 0, 9)


def relabelled(frame):
    return frame[:6] + bytes([THROTTLED]) + frame[7:]


def nth_answer(number, forge, kind=RESULT):
    seen = []

    def alter(frame):
        if frame[6] != kind:
            return frame
        seen.append(frame)
        return forge(seen) if len(seen) == number else frame

    return alter


@pytest.mark.parametrize(
    ("forge", "reason"),
    [
        (lambda seen: flipped(seen[-1]), "seal"),
        (lambda seen: seen[-2], "does not answer"),
        (lambda seen: seen[-1][:24] + seen[-2][24:], "seal"),
        (lambda seen: rate_limit(seen[-1]), "rate limit"),
        (lambda seen: relabelled(seen[-1]), "seal"),
    ],
    ids=["flipped bit", "replayed", "old body under a new counter", "rate limit", "throttled"],
)
def test_a_forged_result_is_an_alert_and_the_next_bin_works(node, pack, tmp_path, forge, reason):
    with relayed(node, tmp_path, nth_answer(2, forge)) as behind_relay:
        scan = behind_relay.scan(pack, "--oracle", node.folder / "oracle.sqlite", status=1)
    [alert] = scan.json["alerts"]
    assert alert["kind"] == "bad_result"
    assert reason in alert["message"]
    assert scan.statuses == {"entry": "unchanged"}


@pytest.mark.parametrize("kind", [CHALLENGE, WELCOME])
def test_a_forged_rate_limit_on_the_handshake_is_an_alert(node, pack, tmp_path, kind):
    alter = nth_answer(1, lambda seen: rate_limit(seen[-1]), kind)
    with relayed(node, tmp_path, alter) as behind_relay:
        scan = behind_relay.scan(pack, "--oracle", node.folder / "oracle.sqlite", status=1)
    [alert] = scan.json["alerts"]
    assert (alert["kind"], scan.statuses) == ("bad_result", {"entry": "unchanged"})
    assert "rate limit" in alert["message"]


def test_fewer_smis_counted_than_raised_is_an_alert(node, pack, tmp_path):
    assert node.scan(pack).json["alerts"] == []
    with relayed(node, tmp_path, bytes, swallowed=2) as behind_relay:
        scan = behind_relay.scan(pack, "--oracle", node.folder / "oracle.sqlite", status=1)
    [alert] = scan.json["alerts"]
    assert (alert["kind"], alert["message"][-3:]) == ("missing_smis", ": 2")
    # The true count is now two above the one that was last seen.
    assert [alert["kind"] for alert in node.scan(pack, status=1).json["alerts"]] == ["surplus_smis"]
    assert node.scan(pack).json["alerts"] == []


@pytest.mark.parametrize(("kind", "reason"), [(RESULT, "seal"), (WELCOME, "pinned")])
def test_lasting_forgery_gives_no_verdict(node, pack, tmp_path, kind, reason):
    def alter(frame):
        return flipped(frame) if frame[6] == kind else frame

    with relayed(node, tmp_path, alter) as behind_relay:
        assert reason in behind_relay.scan(pack, status=2).json["error"]["cause"]
    assert node.scan(pack).statuses == {"entry": "unchanged"}


def test_only_keys_under_the_firmwares_root_can_scan(node, pack, tmp_path):
    stranger = node.scan(pack, status=2, env={"RIMM_KEYS": tmp_path / "keys"})
    assert "root key" in stranger.json["error"]["cause"]
    noticed = node.scan(pack, status=1)
    assert [alert["kind"] for alert in noticed.json["alerts"]] == ["rejects"]
    assert noticed.statuses == {"entry": "unchanged"}
    assert node.scan(pack).json["alerts"] == []


def test_evidence_verifies_offline_unless_it_is_altered(node, pack, tmp_path):
    file, nobody = tmp_path / "evidence.json", {"RIMM_KEYS": tmp_path / "no-keys"}
    scan = node.scan(pack, "--sign-bins", "--evidence", file)
    root = rimm("keys", "show", "--json").json["root_public_key"]
    verified = rimm("verify", file, "--root", root, "--json", env=nobody).json
    assert verified["root_checked"]
    assert verified["record"]["platform"] == "smm"
    assert verified["record"]["report"] == scan.json
    assert verified["record"]["tasks"] >= scan.json["bins"]["tasks"] > 0

    def flip(holder, key):
        holder[key] = flipped(bytes.fromhex(holder[key])).hex()

    text = file.read_text()
    for alter, reason in [
        (lambda record: flip(record["exchanges"][-1], "result"), "not signed by the Inspector"),
        (lambda record: flip(record["exchanges"][-1], "bin"), "not signed by the BEM"),
        (lambda record: flip(record, "welcome"), "pinned"),
        (lambda record: record["exchanges"].pop(), "removed"),
        (lambda record: record["report"]["checks"][0].update(status="changed"), "changed"),
    ]:
        record = json.loads(text)
        alter(record)
        file.write_text(json.dumps(record))
        assert reason in rimm("verify", file, status=1).stdout

    file.write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    assert "Valid" in rimm("verify", file).stdout
    other = rimm("keys", "init", "--folder", tmp_path / "other", "--json").json["root_public_key"]
    assert "another root" in rimm("verify", file, "--root", other, status=1).stdout


@pytest.mark.parametrize("version", [1, 2])
def test_evidence_of_every_version_verifies(version):
    kept = ROOT / f"tests/formats/evidence-{version}"
    verified = rimm("verify", f"{kept}.json", "--root", f"{kept}.pub", "--json").json
    assert verified["record"]["report"]["checks"][0]["status"] == "unchanged"

"""What the daemon keeps before a refresh, and its messages as OCSF."""

import json
import subprocess
from contextlib import closing

import pytest

import rimmkit
from fleet_harness import WRITE_PROTECT
from harness import RIMM, rimmd
from published_schemas import assert_ocsf
from receivers import Syslog, Webhook, json_lines
from waiting import until

pytestmark = pytest.mark.lab

REFRESHING = {"all": {"refresh": {"on": ["changed"], "cooldown": "1s"}}}
# It ends when the test makes a file, or with the daemon.
WAIT = "while [ ! -e saved ] && kill -0 $PPID; do sleep 0.1; done"
SAVING = {"run": ["sh", "-c", WAIT], "on": ["changed"], "timeout": "1h"}


def test_a_refresh_waits_for_the_evidence_and_for_the_commands(fleet, tmp_path):
    node = fleet.node("a")
    groups = {"all": {"refresh": {"on": ["changed"], "evidence_within": "1h"}}}
    daemon = fleet.daemon(groups=groups, commands=[SAVING]).start()
    daemon.verified("a")
    node.flip_cr0(WRITE_PROTECT)
    until(lambda: len(daemon.audit("evidence kept")) == 2)
    assert node.boots == 1
    (tmp_path / "saved").touch()
    until(lambda: node.boots == 2 and not daemon.alerts())

    evidence, alert = sorted((daemon.state / "evidence/a").iterdir())
    assert evidence.stat().st_mode & 0o077 == alert.stat().st_mode & 0o077 == 0
    verified = rimmd("--json", "verify", evidence, status=1).json
    assert verified["valid"] and verified["record"]["report"]["node"]["name"] == "a"
    number = json.loads(alert.read_text())["id"]
    sources = [rimmkit.explain(evidence), rimmkit.explain(alert)]
    sources.append(rimmkit.explain_alerts([number], config=daemon.config))
    found = [[(x.name, x.findings[0].finding.cpu) for x in one.cases] for one in sources]
    assert found[0] == found[1] == found[2] != []
    assert f"{number} on a" in daemon.rimm("explain", number).stdout
    piped = subprocess.check_output([RIMM, "explain", "-"], input=alert.read_bytes())
    assert f"{number} on a" in piped.decode()
    assert daemon.rimm("explain", "--json").json["cases"] == []
    assert "no alert 99" in daemon.rimm("explain", 99, status=2).stderr


def test_a_node_whose_evidence_cannot_be_kept_is_not_reset(fleet):
    node = fleet.node("a")
    daemon = fleet.daemon(groups=REFRESHING).start().verified("a")
    (daemon.state / "evidence").touch()
    node.flip_cr0(WRITE_PROTECT)
    (failure,) = until(lambda: daemon.alerts(kind="refresh_failed"))
    assert "evidence cannot be kept" in failure["title"] and node.boots == 1
    (daemon.state / "evidence").unlink()
    until(lambda: node.boots == 2 and not daemon.alerts())
    assert list((daemon.state / "evidence/a").glob("*.evidence"))


def test_nothing_puts_off_a_refresh_for_longer_than_the_config_says(fleet):
    node = fleet.node("a")
    groups = {"all": {"refresh": {"on": ["changed"], "evidence_within": "1s"}}}
    daemon = fleet.daemon(groups=groups, commands=[SAVING]).start().verified("a")
    node.flip_cr0(WRITE_PROTECT)
    until(lambda: node.boots == 2)
    assert list((daemon.state / "evidence/a").glob("*.json"))


def test_a_random_refresh_reports_what_only_its_last_scan_has_seen(fleet):
    node = fleet.node("a")
    source = "check protected { every 300d measure register(cr0, mask: bit(16)) expect bit(16) }"
    daemon = fleet.daemon(groups=fleet.group(source)).start()
    until(lambda: daemon.check("a", "protected")["runs"])
    node.flip_cr0(WRITE_PROTECT)
    daemon.reload(groups={"all": {"refresh": {"every": "1s"}}})
    until(lambda: daemon.alerts(resolved=True, kind="changed") and node.boots > 3)
    kept = sorted(path.name for path in (daemon.state / "evidence/a").glob("*.evidence"))
    assert [name.partition("Z-")[2] or name for name in kept] == [
        "random.evidence",
        "last-random.evidence",
    ]


def test_every_output_can_send_ocsf(fleet, tmp_path):
    node, lines = fleet.node("a"), tmp_path / "events.jsonl"
    with closing(Webhook()) as hook, closing(Syslog(tmp_path)) as syslog:
        outputs = {"format": "ocsf", "jsonl": lines, "webhook": hook.url, "syslog": syslog.path}
        daemon = fleet.daemon(outputs=outputs).start().verified("a")
        node.flip_cr0(WRITE_PROTECT)
        (alert,) = until(lambda: daemon.alerts(kind="changed"))
        daemon.rimmd("alerts", "ack", alert["id"])
        node.flip_cr0(WRITE_PROTECT)

        def story_in(events):
            return [x for x in events if x.get("finding_info", {}).get("uid") == str(alert["id"])]

        def is_whole(events):
            # The trigger's alert closes too, and may do so first.
            closed = any(x["activity_name"] == "Close" for x in story_in(events))
            return closed and any(x["activity_name"] == "Heartbeat" for x in events)

        def received():
            logged = [json.loads(line.partition(": ")[2]) for line in syslog.lines.copy()]
            every = [json_lines(lines), hook.messages.copy(), logged]
            return all(map(is_whole, every)) and every

        for events in until(received):
            for event in events:
                assert_ocsf(event)
            story = story_in(events)
            told = list(dict.fromkeys((x["activity_name"], x["status"]) for x in story))
            assert told == [("Create", "New"), ("Update", "In Progress"), ("Close", "Resolved")]
            assert story[0]["resources"][0]["name"] == "a"
    (opened,) = (
        x for x in json_lines(lines) if x["activity_name"] == "Create" and "evidences" in x
    )
    assert opened["evidences"][0]["data"]["cpu"] == 1

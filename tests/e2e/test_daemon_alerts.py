"""When the daemon raises an alert, tells of it again, and resolves it."""

import json
from contextlib import contextmanager, nullcontext

import pytest

from harness import rimmd
from receivers import Syslog, Webhook, json_lines
from waiting import frozen, outlast, until

pytestmark = pytest.mark.lab

# Bits 8 to 15 of CR0 mean nothing, so a drill can give them many values.
SPARE = """check spare {{
  title "{title}"
  severity critical
  every 200ms
  measure register(cr0, mask: {mask})
  {judge}
}}
"""
TEXT = "check text {\n every 200ms\n measure memory(@_stext, length: 0x200000)\n}\n"


def spare(mask="0xff00", judge="expect 0", title="The spare bits are clear"):
    return SPARE.format(mask=mask, judge=judge, title=title)


def clean(daemon):
    until(lambda: daemon.check("a", "spare").get("status") == "unchanged")
    return daemon


def acknowledge(daemon, alert):
    daemon.ask(f"/api/alerts/{alert['id']}/acknowledge", {})


def test_a_check_that_never_finishes_is_pending_and_then_an_alert(fleet):
    node = fleet.node("a")
    node.cut_after = 25
    daemon = fleet.daemon(groups=fleet.group(spare() + TEXT), budget={"bin_us": 20})
    clean(daemon.start())
    assert daemon.rimmd("status", status=2)["nodes"][0]["tally"]["pending"] == 1

    # No connection lasts this long, but the time adds up.
    daemon.reload(alerts={"error_after": "3s"})
    (alert,) = until(lambda: daemon.alerts(kind="stale"))
    assert "own.text" in alert["detail"]["subjects"]
    assert "the channel broke" in alert["title"]
    daemon.rimmd("status", status=1)
    assert daemon.alerts(kind="silence") == []

    node.cut_after = float("inf")
    daemon.reload(budget={"bin_us": 1500, "threat_bin_us": 1500}, alerts={"error_after": "5m"})
    until(lambda: not daemon.alerts(kind="stale"))
    assert daemon.check("a", "text")["runs"]


def test_a_daemon_that_was_held_up_says_so_and_blames_no_node(fleet):
    fleet.node("a")
    daemon = fleet.daemon().start().verified("a")
    daemon.reload(alerts={"silence_after": "4s"})
    daemon.measured("a", "alignment", 2)
    with frozen(daemon.process.pid):
        outlast(4)
    until(lambda: daemon.alerts(resolved=True, kind="overload"))
    until(lambda: not daemon.alerts())
    assert {alert["node"] for alert in daemon.verified("a").alerts(resolved=True)} == {""}


def test_a_new_value_in_a_known_place_grows_the_alert_and_runs_its_commands(fleet, tmp_path):
    node, syslog = fleet.node("a"), fleet.own(Syslog(tmp_path))
    command = {"run": ["sh", "-c", 'echo "$RIMM_EVENT" >> ran'], "on": ["changed"]}
    (ran := tmp_path / "ran").touch()
    daemon = fleet.daemon(groups=fleet.group(spare()), commands=[command])
    daemon.configure(outputs={"syslog": syslog.path})
    clean(daemon.start())
    node.flip_cr0(8)
    (alert,) = until(lambda: daemon.alerts(kind="changed"))
    acknowledge(daemon, alert)
    daemon.measured("a", "spare", 3)
    assert daemon.alerts(acknowledged_by="API")

    node.flip_cr0(9)
    (grown,) = until(lambda: daemon.alerts(id=alert["id"], acknowledged_by=None))
    assert grown["detail"]["findings"][0]["found"] == "0x300"
    until(lambda: ran.read_text().split() == ["opened", "grew"])
    (told,) = until(lambda: [one for one in syslog.messages if one["event"] == "grew"])
    assert told["priority"] % 8 == 2

    node.flip_cr0(8)
    node.flip_cr0(9)
    until(lambda: not daemon.alerts())


def test_a_value_that_always_moves_can_be_acknowledged(fleet):
    node, hook = fleet.node("a"), fleet.own(Webhook())
    daemon = fleet.daemon(groups=fleet.group(spare()), outputs={"webhook": hook.url})
    daemon.configure(alerts={"repeat": "2s"}, overrides={"*": {"every": "50ms"}})
    clean(daemon.start())

    def count():
        # A Gray code, so each SMI finds a value that none before it did.
        step = node.smis % 128 or 64
        node.flip_cr0(7 + (step & -step).bit_length())
        return nullcontext()

    node.flip_cr0(15)
    node.around_smi = count
    (alert,) = until(lambda: daemon.alerts(kind="changed"))
    seen = daemon.measured("a", "spare", 8) and daemon.alerts()[0]["count"]
    until(lambda: daemon.alerts()[0]["count"] > seen + 2)
    acknowledge(daemon, alert)
    daemon.measured("a", "spare", 15)
    until(lambda: "acknowledged" in hook.events("changed"))
    assert hook.events("changed")[-1] == "acknowledged"
    assert hook.events("changed").count("grew") <= 4


def test_a_change_that_keeps_coming_back_is_an_alert(fleet):
    node = fleet.node("a")
    daemon = fleet.daemon(groups=fleet.group(spare()), overrides={"*": {"every": "20ms"}})
    clean(daemon.start())

    @contextmanager
    def flicker():
        bits = [8] * (node.smis % 5 == 0)
        for bit in bits:
            node.flip_cr0(bit)
        yield
        for bit in bits:
            node.flip_cr0(bit)

    node.around_smi = flicker
    (alert,) = until(lambda: daemon.alerts(kind="transient"))
    assert (alert["subject"], alert["severity"]) == ("own.spare", "critical")
    assert alert["detail"]["findings"][0]["cpu"] == 1
    node.around_smi = nullcontext
    until(lambda: not daemon.alerts())


def test_an_edited_check_does_not_resolve_the_alert_of_the_old_one(fleet):
    node = fleet.node("a")
    daemon = clean(fleet.daemon(groups=fleet.group(spare())).start())
    node.flip_cr0(8)
    (alert,) = until(lambda: daemon.alerts(kind="changed"))
    daemon.reload(groups=fleet.group(spare(mask="0xf000")))
    clean(daemon).measured("a", "spare", 10)
    assert [one["id"] for one in daemon.alerts()] == [alert["id"]]

    node.flip_cr0(8)
    daemon.stop()
    daemon.configure(groups=fleet.group(spare()))
    daemon.start()
    until(lambda: not daemon.alerts())


def test_a_baseline_that_a_reboot_renewed_resolves_nothing(fleet):
    node = fleet.node("a")
    daemon = clean(fleet.daemon(groups=fleet.group(spare(judge="baseline boot"))).start())
    node.flip_cr0(8)
    (alert,) = until(lambda: daemon.alerts(kind="changed"))
    with node.lock:
        node.reboot()
        node.flip_cr0(8)
    clean(daemon).measured("a", "spare", 10)
    assert daemon.alerts(id=alert["id"])
    daemon.rimmd("alerts", "resolve", alert["id"], status=0)
    assert daemon.alerts(kind="changed") == []


def test_a_title_forges_no_line_and_status_shows_what_was_covered(fleet, tmp_path):
    node, syslog = fleet.node("a"), fleet.own(Syslog(tmp_path))
    title = "one\\nFORGED\u2028FORGED\x85FORGED"
    command = {"run": ["sh", "-c", "cat > draft; mv draft input"], "on": ["changed"]}
    daemon = fleet.daemon(groups=fleet.group(spare(title=title)), commands=[command])
    daemon.configure(outputs={"syslog": syslog.path, "jsonl": "alerts.jsonl"})
    clean(daemon.start())
    shown = rimmd("status", "a", "--config", daemon.config).stdout.splitlines()
    head, row = (next(x for x in shown if x.startswith(word)) for word in ("check", "own.spare"))
    assert head.split()[-3:] == ["elements", "bytes", "cpus"]
    assert row.split()[-1] == "2"

    node.flip_cr0(8)
    lines = tmp_path / "alerts.jsonl"
    until(lambda: (tmp_path / "input").exists() and "opened" in lines.read_text())
    until(lambda: any("opened" in line for line in syslog.lines))
    texts = [daemon.log.read_text(), lines.read_text(), (tmp_path / "input").read_text()]
    texts += ["\n".join(syslog.lines), daemon.rimm("alerts", status=1).stdout]
    for text in texts:
        assert "FORGED" in text
        assert not any(line.lstrip(" |").startswith("FORGED") for line in text.splitlines())
    assert "\nFORGED\u2028" in json.loads(texts[2])["title"]
    assert len(json_lines(lines)) == texts[1].count("\n")


def test_with_no_daemon_an_empty_list_of_alerts_is_no_success(fleet):
    fleet.node("a")
    daemon = fleet.daemon().start().verified("a")
    assert daemon.rimmd("alerts", "list", status=0) == {"alerts": []}
    daemon.stop()
    assert daemon.rimmd("alerts", "list", status=2) == {"alerts": []}

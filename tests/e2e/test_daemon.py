"""`rimmd run`, on hosted Inspectors behind mock HCMs."""

import json
import signal
import socket
import ssl
import subprocess

import pytest

from fleet_harness import ALIGNMENT, WRITE_PROTECT, bundle
from harness import rimmd
from hosted_process import hosted_program
from receivers import Webhook, json_lines
from rimm_lab.rimmd import rimmd_path
from waiting import PATIENCE_S, until

pytestmark = pytest.mark.lab


def test_a_change_alerts_every_output_escalates_on_another_node_and_resolves(fleet, tmp_path):
    first, _, hook = fleet.node("a"), fleet.node("b"), fleet.own(Webhook())
    syslog = fleet.own(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    syslog.bind(("127.0.0.1", 0))
    syslog.settimeout(PATIENCE_S)
    (tmp_path / "secret").write_text("\ufeffsesame\r\n")
    outputs = {"webhook": hook.url, "webhook_token_file": "secret", "jsonl": "alerts.jsonl"}
    outputs["syslog"] = f"udp://127.0.0.1:{syslog.getsockname()[1]}"
    command = {
        "run": ["sh", "-c", 'cat > "$RIMM_NODE.json"'],
        "on": ["changed"],
        "severity": "high",
    }
    daemon = fleet.daemon(outputs=outputs, commands=[command]).start().verified("a", "b")
    assert daemon.alerts(resolved=True) == []
    until(lambda: daemon.check("a", "table")["runs"] and daemon.check("b", "table")["runs"])
    assert "watching" in daemon.rimm("status").stdout
    assert daemon.check("b", "table")["runs"] == 1

    hook.status = 503
    first.flip_cr0(WRITE_PROTECT)
    (alert,) = until(lambda: daemon.alerts(kind="changed"))
    assert (alert["node"], alert["subject"]) == ("a", "watch.write_protect")
    assert [finding["cpu"] for finding in alert["detail"]["findings"]] == [1]
    until(lambda: daemon.alerts(kind="detected") and daemon.check("b", "table")["runs"] > 2)
    assert daemon.node("b")["smis"]["budget_ns"] == 600_000
    assert 'rimm_node_escalated{node="b",group="all"} 1' in daemon.request("/metrics")[1]
    until(lambda: hook.refused)
    hook.status = 200
    assert "watch.write_protect" in daemon.rimm("alerts", status=1).stdout
    daemon.rimm("alerts", "ack", alert["id"], "--note", "a drill")

    first.flip_cr0(WRITE_PROTECT)
    until(lambda: "resolved" in hook.events("changed") and not daemon.alerts())
    assert hook.events("changed") == ["opened", "acknowledged", "resolved"]
    assert hook.tokens == {"Bearer sesame"}
    until(lambda: daemon.node("b")["smis"]["budget_ns"] == 150_000)
    until(lambda: "resolved" in (tmp_path / "alerts.jsonl").read_text())
    lines = json_lines(tmp_path / "alerts.jsonl")
    assert [line["event"] for line in lines].count("opened") == 2
    assert (lines[0]["event"], lines[0]["problems"]) == ("heartbeat", {})
    until(lambda: b'"kind":"changed"' in (line := syslog.recv(9000)) and line.startswith(b"<26>1 "))
    until(lambda: daemon.audit("command"))
    assert json.loads((tmp_path / "a.json").read_text())["id"] == alert["id"]
    assert daemon.audit("alert acknowledged")[0]["detail"] == "a drill"
    assert daemon.audit("escalation")[0]["subject"] == "watch.table"

    def statuses():
        history = daemon.ask("/api/nodes/a/history")["history"]
        own = [one["status"] for one in history if one["subject"] == "watch.write_protect"]
        return [status for status in own if status != "transient"]

    until(lambda: len(statuses()) >= 3)
    assert statuses() == ["unchanged", "changed", "unchanged"]
    assert daemon.stop() == 0


def test_stray_smis_a_reboot_and_silence_are_alerts(fleet):
    node = fleet.node("a")
    daemon = fleet.daemon().start().verified("a")
    node.stray_smi()
    until(lambda: daemon.alerts(kind="rejects") and daemon.alerts(kind="surplus_smis"))
    node.reboot()
    until(lambda: daemon.alerts(kind="reboot"))
    daemon.rimmd("alerts", "ack", *(alert["id"] for alert in daemon.alerts()), status=0)
    assert daemon.verified("a").alerts() == []

    node.awake.clear()
    # A silence ends with the next Result, however long other alerts take to resolve.
    daemon.reload(alerts={"silence_after": "1s", "resolve_after": "1h"})
    until(lambda: daemon.alerts(kind="silence"))
    assert daemon.rimmd("status", status=1)["nodes"][0]["state"] == "silent"
    node.awake.set()
    until(lambda: not daemon.alerts(kind="silence"))


def test_an_idle_node_is_not_silent_and_its_reboot_is_no_forgery(fleet):
    node = fleet.node("a")
    daemon = fleet.daemon(overrides={"*": {"every": "30d"}}).start()
    until(lambda: daemon.check("a", "table")["runs"])
    # Only now, as a busy machine may take longer than this to bring the first Result.
    daemon.reload(alerts={"silence_after": "4s"})
    bins = daemon.node("a")["smis"]["count"]
    until(lambda: daemon.node("a")["smis"]["count"] >= bins + 3)
    assert daemon.alerts(resolved=True) == []
    node.reboot()
    until(lambda: daemon.alerts() and daemon.check("a", "alignment")["status"] == "unchanged")
    assert [alert["kind"] for alert in daemon.alerts()] == ["reboot"]


def test_after_an_upgrade_the_matching_bundle_is_used_or_missed(fleet, kernel_612, snapshot_612):
    node = fleet.node("a")
    daemon = fleet.daemon().start().verified("a")
    node.reboot(snapshot_612)
    until(lambda: daemon.alerts(kind="no_bundle"))
    assert "unchanged" not in daemon.node("a")["tally"]
    daemon.reload(groups={"all": {"bundles": [bundle(fleet.kernel), bundle(kernel_612)]}})
    until(lambda: "6.12" in daemon.node("a")["kernel"] and not daemon.alerts(kind="no_bundle"))
    assert {alert["kind"] for alert in daemon.verified("a").alerts()} == {"reboot"}


def test_a_reload_applies_overrides_and_a_bad_one_changes_nothing(fleet):
    node = fleet.node("a")
    daemon = fleet.daemon().start().verified("a")
    overrides = {"watch.write_protect": {"disable": True}, "watch.alignment": {"severity": "low"}}
    answer = daemon.reload(overrides=overrides, budget={"bin_us": 90})
    assert "needs watch.write_protect" in answer["warnings"][0]
    until(lambda: daemon.node("a")["smis"]["budget_ns"] == 90_000)
    assert '"bin_us":90' in daemon.audit("budget changed")[0]["detail"]
    assert len(daemon.audit("override added")) == len(daemon.audit("check changed")) == 2

    daemon.configure(overrides={"watch.alignmnet": {"disable": True}})
    daemon.process.send_signal(signal.SIGHUP)
    assert "alignmnet" in until(lambda: daemon.alerts(kind="config"))[0]["title"]
    node.flip_cr0(WRITE_PROTECT)
    node.flip_cr0(ALIGNMENT)
    (alert,) = until(lambda: daemon.alerts(kind="changed"))
    assert (alert["subject"], alert["severity"]) == ("watch.alignment", "low")

    assert "error" not in daemon.reload(overrides=None)
    until(lambda: len(daemon.alerts(kind="changed")) == 2 and not daemon.alerts(kind="config"))
    assert "`oracle` cannot change" in daemon.reload(oracle="other.sqlite")["error"]["cause"]


def test_a_baseline_accepted_beside_a_running_daemon_resolves_its_alert(fleet):
    node = fleet.node("a")
    daemon = fleet.daemon().start().verified("a")
    node.flip_cr0(ALIGNMENT)
    until(lambda: daemon.alerts(kind="changed"))
    daemon.rimmd("baseline", "accept", "alignment", "--node", "a", status=0)
    until(lambda: not daemon.alerts())
    assert daemon.check("a", "alignment")["status"] == "unchanged"


def test_a_new_finding_does_not_hide_behind_an_acknowledged_alert(fleet):
    node = fleet.node("a")
    daemon = fleet.daemon(alerts={"repeat": "200ms"}).start().verified("a")
    node.flip_cr0(WRITE_PROTECT)
    (alert,) = until(lambda: daemon.alerts(kind="changed"))
    count = daemon.ask(f"/api/alerts/{alert['id']}/acknowledge", {})["count"]
    until(lambda: daemon.alerts(id=alert["id"], acknowledged_by="API")[0]["count"] > count)
    node.flip_cr0(WRITE_PROTECT, cpu=0)
    until(lambda: daemon.alerts(id=alert["id"], acknowledged_by=None))


def test_a_refresh_follows_an_alert_once_and_also_comes_at_random(fleet):
    node = fleet.node("a")
    daemon = fleet.daemon(groups={"all": {"refresh": {"on": ["changed"]}}}).start().verified("a")
    node.flip_cr0(WRITE_PROTECT)
    until(lambda: node.boots == 2 and not daemon.alerts())
    assert daemon.verified("a").alerts(resolved=True, kind="changed")

    node.flip_cr0(WRITE_PROTECT)
    runs = until(lambda: daemon.alerts(kind="changed") and daemon.check("a", "alignment")["runs"])
    until(lambda: daemon.check("a", "alignment")["runs"] > runs + 2)
    assert node.boots == 2

    daemon.reload(groups={"all": {"refresh": {"every": "1s"}}})
    until(lambda: node.boots > 2 and not daemon.alerts())
    assert daemon.alerts(resolved=True, kind="reboot") == []


def test_lasting_errors_and_missed_schedules_are_alerts(fleet, tmp_path):
    fleet.node("a")
    (tmp_path / "bad.rimm").write_text(
        "param pace = 1h\n"
        "check hole {\n every pace\n measure memory(address(0xffffe00000000000), length: 4096)\n}\n"
        "check text {\n every pace\n measure memory(@_stext .. @_etext)\n}\n"
    )
    group = {"bundles": None, "packs": ["bad.rimm"], "kernels": [{"image": fleet.kernel}]}
    group["parameters"] = {"pace": "100ms"}
    alerts = {"error_after": "500ms", "silence_after": "4s"}
    daemon = fleet.daemon(groups={"all": group}, alerts=alerts, budget={"bin_us": 20}).start()
    assert until(lambda: daemon.alerts(kind="error"))[0]["subject"] == "bad.hole"
    assert "bad.text" in until(lambda: daemon.alerts(kind="overdue"))[0]["detail"]["subjects"]
    checks = {one["subject"]: one for one in daemon.node("a")["checks"]}
    assert checks["bad.text"]["missed_schedules"] > 0
    assert "the budget gives 800" in daemon.log.read_text()


def test_all_but_local_metrics_need_the_token_and_a_second_daemon_is_refused(fleet):
    daemon = fleet.daemon().start()
    for path in ("/api/status", "/api/alerts", "/api/audit", "/api/nodes/a/history"):
        assert daemon.request(path)[0] == 401
    assert "--token-file" in rimmd("status", "--url", daemon.url, status=2).stderr
    assert daemon.request("/metrics")[0] == 200
    assert daemon.request("/metrics", host="rebound.example")[0] == 401
    assert daemon.request("/metrics", forwarded="for=unknown")[0] == 401
    for path in ("/api/reload", "/api/alerts/1/acknowledge", "/api/nodes/a/enrol"):
        assert daemon.request(path, {}, authorization="Bearer wrong")[0] == 401
    assert (daemon.state / "token").stat().st_mode & 0o077 == 0
    assert "no open alert 7" in daemon.rimmd("alerts", "ack", 7, status=2)["error"]["cause"]
    other = fleet.daemon("other", oracle=daemon.state / "oracle.sqlite")
    for config in (daemon.config, other.config):
        assert "another daemon" in rimmd("run", config, status=2).stderr

    daemon.stop()
    assert "no daemon is running" in daemon.rimmd("status", status=2)["error"]["cause"]
    daemon.configure(api={"token_for_reads": True})
    assert daemon.start().request("/metrics")[0] == 401
    token = ["--token-file", daemon.state / "token"]
    rimmd("alerts", "list", "--url", daemon.url, *token)
    # This reaches the same daemon, by an address that is not a loopback one.
    unsure = daemon.url.replace("127.0.0.1", "0.0.0.0")
    assert "in clear" in rimmd("alerts", "list", "--url", unsure, *token, status=2).stderr


def test_nodes_of_each_kind_are_added_enrolled_and_removed(fleet, tmp_path):
    operator, device = tmp_path / "operator", tmp_path / "device"
    rimmd("hcm", "certify", device, "--host", "127.0.0.1", "--credentials", operator)
    serve = ["hcm", "serve", "--credentials", device, "--listen", "127.0.0.1:0", "--json"]
    serve += ["--snapshot", fleet.snapshot, "--hosted", hosted_program()]
    hcm = fleet.enter_context(subprocess.Popen([rimmd_path(), *serve], stdout=subprocess.PIPE))
    fleet.callback(hcm.terminate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(device / "server.pem", device / "server.key")
    hook = fleet.own(Webhook(tls))
    outputs = {"webhook": hook.url, "webhook_ca": operator / "ca.pem"}
    daemon = fleet.daemon(credentials=operator, hosted_inspector=hosted_program(), outputs=outputs)

    daemon.rimm("node", "add", "remote", "--hcm", json.loads(hcm.stdout.readline())["address"])
    enrolled = daemon.rimm("node", "enrol", "remote", "--json").statuses
    assert enrolled == {
        "write_protect": "unchanged",
        "alignment": "baselined",
        "table": "baselined",
    }
    daemon.start()
    assert daemon.rimmd("node", "add", "copy", "--snapshot", fleet.snapshot)["reloaded"]
    daemon.verified("remote", "copy")
    assert daemon.check("remote", "table")["status"] == "unchanged"
    daemon.rimmd("node", "enrol", "copy", status=0)
    until(lambda: daemon.check("copy", "table").get("status") == "unchanged")
    daemon.rimmd("node", "remove", "remote", status=0)
    assert [node["name"] for node in daemon.status()["nodes"]] == ["copy"]
    assert daemon.audit("node removed")[0]["subject"] == "remote"
    assert until(lambda: hook.messages)[0]["event"] == "heartbeat"

    daemon.reload(outputs={"webhook_ca": None})
    assert "certificate" in until(lambda: daemon.status()["problems"])["webhook heartbeat"]

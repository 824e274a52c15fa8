"""The daemon goes on watching when its database, its clock, its disk or an output fails."""

import base64
import os
import shutil
import signal
from contextlib import nullcontext

import pytest

from fleet_faults import changed, full_disk, write_lock
from fleet_harness import ALIGNMENT, WRITE_PROTECT
from postgres_server import Postgres, Relay
from receivers import Webhook
from waiting import until

pytestmark = pytest.mark.lab

HOUR = 3600


@pytest.fixture(scope="module")
def postgres():
    server = Postgres()
    yield server
    server.close()


def watching(fleet, /, clock=False, **settings):
    """A node that a daemon has found clean, and the daemon's webhook."""
    node, hook = fleet.node("a"), fleet.own(Webhook())
    daemon = fleet.daemon(outputs={"webhook": hook.url})
    daemon.configure(**settings)
    if clock:
        daemon.set_clock(0)
    return node, daemon.start().verified("a"), hook


def drill(node, daemon, bit=WRITE_PROTECT, check="write_protect"):
    """Makes a change, and undoes it once the daemon has seen it."""
    for status in ("changed", "unchanged"):
        node.flip_cr0(bit)
        until(lambda status=status: daemon.check("a", check)["status"] == status)


def of(hook, subject):
    return [m for m in hook.messages if "alert" in m and m["alert"]["subject"] == subject]


def events(hook, subject="watch.write_protect"):
    """Without the repeats that delivery at least once allows."""
    return list({message["id"]: message["event"] for message in of(hook, subject)}.values())


@pytest.mark.parametrize("fault", ["lock", "stop", "failover"])
def test_measuring_goes_on_without_the_oracle_and_all_is_recorded_later(fleet, postgres, fault):
    settings = {"alerts": {"silence_after": "8s", "heartbeat": "500ms"}, "fleet": {"lease": "2s"}}
    if fault != "lock":
        relay = fleet.own(Relay(postgres, fault))
        settings["oracle"] = relay.url
    node, daemon, hook = watching(fleet, **settings)
    outage = {
        "lock": lambda: write_lock(daemon.state),
        "stop": postgres.stopped,
        "failover": lambda: relay.failover(),
    }
    with outage[fault]():
        drill(node, daemon)
        drill(node, daemon, ALIGNMENT, "alignment")
        # A channel that is opened during the outage works too.
        with changed(node, cut_after=0):
            until(lambda: daemon.node("a")["state"] == "connecting")
        drill(node, daemon)
        until(lambda: any(m.get("unrecorded") and m["problems"] for m in hook.messages))
        assert daemon.rimmd("status", status=1)["problems"]

    until(lambda: events(hook) == ["opened", "resolved"] * 2)
    until(lambda: events(hook, "watch.alignment") == ["opened", "resolved"])
    until(lambda: daemon.rimmd("status")["outcome"]["exit_status"] == 0)
    kinds = {alert["kind"] for alert in daemon.alerts(resolved=True) if alert["node"]}
    assert kinds == {"changed", "detected"}
    assert daemon.audit("escalation")


def test_a_clock_stepped_back_holds_nothing_up_and_hides_nothing(fleet):
    node, daemon, hook = watching(fleet, clock=True, alerts={"repeat": "20s"})
    with changed(hook, status=503):
        node.flip_cr0(WRITE_PROTECT)
        (alert,) = until(lambda: hook.refused and daemon.alerts(kind="changed"))
        daemon.ask(f"/api/alerts/{alert['id']}/acknowledge", {})
        until(lambda: daemon.node("a")["escalated"])
        daemon.set_clock(-HOUR)
    node.flip_cr0(WRITE_PROTECT, cpu=0)
    until(lambda: events(hook) == ["opened", "acknowledged", "grew"])
    node.flip_cr0(WRITE_PROTECT, cpu=0)
    node.flip_cr0(WRITE_PROTECT)
    until(lambda: not daemon.alerts() and not daemon.node("a")["escalated"])


def test_a_restarted_daemon_takes_its_nodes_back_at_once_whatever_its_clock(fleet, postgres):
    oracle = fleet.own(Relay(postgres, "restart")).url
    _, daemon, _ = watching(fleet, clock=True, oracle=oracle, fleet={"lease": "10m"})
    daemon.set_clock(-HOUR)
    daemon.stop(signal.SIGKILL)
    daemon.start()
    until(lambda: daemon.node("a")["state"] == "watching")


def test_a_stop_waits_for_commands_that_are_running_or_queued(fleet, tmp_path):
    run = ["sh", "-c", "touch began; until [ -e go ]; do sleep 0.1; done; echo >> ran"]
    node, daemon, _ = watching(fleet, commands=[{"run": run, "on": ["changed"]}] * 6)
    node.flip_cr0(WRITE_PROTECT)
    until((tmp_path / "began").exists)
    daemon.process.send_signal(signal.SIGTERM)
    until(lambda: not daemon.is_listening())
    (tmp_path / "go").touch()
    assert daemon.stop() == 0
    assert [entry["detail"] for entry in daemon.audit("command")] == ["sh: done"] * 6


@pytest.mark.full
def test_a_stop_audits_the_commands_that_it_cannot_wait_for(fleet):
    command = {"run": ["sleep", "120"], "on": ["changed"], "timeout": "5m"}
    node, daemon, _ = watching(fleet, commands=[command] * 5)
    node.flip_cr0(WRITE_PROTECT)
    until(lambda: daemon.alerts(kind="changed"))
    assert daemon.stop() == 2
    fates = sorted(entry["detail"].split(",")[0] for entry in daemon.audit("command"))
    assert fates == ["sleep: sleep was never started"] + ["sleep: sleep was stopped"] * 4


def test_a_stop_keeps_what_the_oracle_has_not_taken_or_fails(fleet, postgres):
    relay = fleet.own(Relay(postgres, "spool"))
    node, daemon, hook = watching(fleet, oracle=relay.url)
    daemon.stored("a")
    spool = daemon.state / "unrecorded.json"
    with relay.down():
        drill(node, daemon)
        # Its alerts are kept, but not the note that goes with the Check's baselines.
        assert daemon.stop() == 2
    assert "changes to baselines are not stored" in daemon.log.read_text()
    daemon.start().verified("a")
    until(lambda: events(hook) == ["opened", "resolved"] and not spool.exists())

    for disk, status in ((nullcontext, 0), (full_disk, 2)):
        until(lambda: daemon.verified("a").measured("a", "alignment", 3) and not spool.exists())
        with relay.down(), disk(daemon):
            daemon.reload(format=2)
            assert (daemon.stop(), spool.exists()) == (status, status == 0)
        daemon.configure(format=None)
        daemon.start()
        until(lambda: hook.events("config") == ["opened", "resolved"])


def test_a_refused_message_holds_up_its_own_alert_and_no_other(fleet):
    node, daemon, hook = watching(fleet)

    def spurned(message):
        return message["event"] == "opened" and message["alert"]["subject"] == "watch.write_protect"

    with changed(hook, spurned=spurned):
        drill(node, daemon)
        until(lambda: hook.refused and not daemon.alerts())
        daemon.stop(signal.SIGKILL)
        daemon.start().verified("a")
        drill(node, daemon, ALIGNMENT, "alignment")
        until(lambda: events(hook, "watch.alignment") == ["opened", "resolved"])
        assert events(hook) == []
        assert "400" in daemon.status()["problems"]["webhook"]
    until(lambda: events(hook) == ["opened", "resolved"])


def test_no_message_id_is_used_again_after_a_backup_is_restored(fleet, tmp_path):
    node, daemon, hook = watching(fleet)
    daemon.stop()
    shutil.copytree(daemon.state, tmp_path / "backup")
    for rounds in (1, 2):
        drill(node, daemon.start().verified("a"))
        until(lambda rounds=rounds: events(hook) == ["opened", "resolved"] * rounds)
        daemon.stop()
        shutil.rmtree(daemon.state)
        shutil.copytree(tmp_path / "backup", daemon.state)


def test_a_receiver_is_left_alone_for_as_long_as_it_asks(fleet):
    node, daemon, hook = watching(fleet)
    until(lambda: hook.messages)
    with changed(hook, status=429, headers={"Retry-After": "3"}):
        node.flip_cr0(WRITE_PROTECT)
        until(lambda: "429" in daemon.status()["problems"].get("webhook", ""))
    until(lambda: events(hook) == ["opened"])
    assert hook.tries[2] - hook.tries[1] >= 3


@pytest.mark.full
def test_an_output_that_hangs_is_a_problem_and_holds_up_nothing_else(fleet, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    node, daemon, hook = watching(fleet, outputs={"jsonl": "pipe"})
    drill(node, daemon)
    until(lambda: events(hook) == ["opened", "resolved"])
    until(lambda: "jsonl heartbeat" in daemon.status()["problems"])
    assert daemon.stop() == 0


def test_a_change_of_outputs_is_audited_and_a_password_is_decoded_and_kept_secret(fleet):
    _, daemon, hook = watching(fleet)
    for password in ("p%40ss%3Aw%2Frd", "another"):
        daemon.reload(outputs={"webhook": hook.url.replace("//", f"//r%C3%A9:{password}@")})
        until(lambda: len(hook.tokens) > 1)
    assert "Basic " + base64.b64encode("ré:p@ss:w/rd".encode()).decode() in hook.tokens
    entries = daemon.audit("setting changed")
    assert [entry["subject"] for entry in entries] == ["outputs"] * 2
    assert "another" not in str(entries) + daemon.log.read_text()

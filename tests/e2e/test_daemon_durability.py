"""A fleet loses nothing: not to kill -9, a full disk, a database restart or a dead daemon."""

import random
import re
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fleet_faults import full_disk
from fleet_harness import ALIGNMENT, WRITE_PROTECT
from postgres_server import Postgres
from receivers import Webhook, json_lines
from waiting import frozen, until

pytestmark = pytest.mark.lab


def baselines(daemon):
    """Each with the time at which it was taken, so that one lost and taken again differs."""
    found = daemon.rimmd("baseline", "show", status=0)["baselines"]
    return {(one["node"], one["check"], one["boot"], one["recorded_at_ms"]) for one in found}


def reads_and_writes(daemon):
    """How far its process has got, counted in system calls."""
    counts = Path(f"/proc/{daemon.process.pid}/io").read_text()
    return sum(map(int, re.findall(r"sysc[rw]: (\d+)", counts)))


def announced(messages):
    return {message["alert"]["id"] for message in messages if message["event"] == "opened"}


@pytest.mark.parametrize("kills", [6, pytest.param(100, marks=pytest.mark.full)])
def test_kill_9_loses_no_baseline_and_no_recorded_alert(fleet, tmp_path, kills):
    chance, nodes, hook = (
        random.Random(7),
        [fleet.node(name) for name in "abc"],
        fleet.own(Webhook()),
    )
    outputs = {"webhook": hook.url, "jsonl": "alerts.jsonl"}
    daemon = fleet.daemon(outputs=outputs, alerts={"resolve_after": "1ms"}).start()
    to_start = reads_and_writes(daemon)
    daemon.verified(*"abc").stored(*"abc").stop(signal.SIGKILL)
    kept, recorded = baselines(daemon), set()
    for kill in range(kills):
        # A reboot brings new baselines to write, and a drill new alerts.
        chance.choice(nodes).reboot()
        chance.choice(nodes).flip_cr0(chance.choice([WRITE_PROTECT, ALIGNMENT]))
        hook.status = chance.choice([200, 200, 503])
        if kill % 6 == 0:
            # However the other rounds fall, these have a fresh baseline to lose.
            daemon.start()
            kept |= until(lambda kept=kept: baselines(daemon) - kept)
        elif chance.random() < 0.2:
            daemon.launch()
            # Somewhere in its start, while it opens the Oracle and takes up what was left.
            goal = chance.random() * to_start
            until(lambda goal=goal: reads_and_writes(daemon) >= goal, every=0.001)
        else:
            # Counted in SMIs, so that a slow machine gets as far as a fast one.
            goal = sum(node.smis for node in nodes) + chance.randrange(12, 45)
            daemon.start()
            until(lambda goal=goal: sum(node.smis for node in nodes) >= goal)
            recorded |= {alert["id"] for alert in daemon.alerts(resolved=True)}
        assert daemon.stop(signal.SIGKILL) == -signal.SIGKILL
        left = baselines(daemon)
        stored = {alert["id"] for alert in daemon.rimmd("alerts", "list", "--all")["alerts"]}
        assert kept <= left
        assert recorded | announced(hook.messages) <= stored
        kept, recorded = left, stored

    # What happens while no daemon runs is found by the next one.
    nodes[0].stray_smi()
    hook.status = 200
    daemon.start()
    recorded |= {until(lambda: daemon.alerts(kind="surplus_smis"))[0]["id"]}
    until(lambda: recorded <= announced(hook.messages))
    until(lambda: recorded <= announced(json_lines(tmp_path / "alerts.jsonl")))
    assert daemon.stop() == 0
    with closing(sqlite3.connect(daemon.state / "oracle.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert len(kept) >= 6 + kills // 6
    print(f"{kills} kills: {len(kept)} baselines and {len(recorded)} alerts kept")


def test_a_full_disk_delays_alerts_and_loses_nothing(fleet, tmp_path):
    node, hook = fleet.node("a"), fleet.own(Webhook())
    outputs = {"webhook": hook.url, "jsonl": "alerts.jsonl"}
    daemon = fleet.daemon(outputs=outputs, alerts={"heartbeat": "200ms"}).start().verified("a")
    kept = baselines(daemon.stored("a"))
    with full_disk(daemon):
        node.flip_cr0(ALIGNMENT)
        beat = until(
            lambda: [m for m in hook.messages if m["unrecorded"] and "alerts" in m["problems"]]
        )
        assert beat[0]["unrecorded"][0]["node"] == "a"
        node.flip_cr0(ALIGNMENT)
        until(lambda: daemon.check("a", "alignment")["status"] != "changed")

    until(lambda: hook.events("changed") == ["opened", "resolved"])
    until(lambda: announced(json_lines(tmp_path / "alerts.jsonl")))
    until(lambda: not daemon.status()["problems"])
    assert baselines(daemon) == kept


def owned(daemon):
    return {node["name"] for node in daemon.status()["nodes"] if node["state"] == "watching"}


def test_two_daemons_share_nodes_and_outlive_a_database_crash_and_each_other(fleet):
    database, hook = fleet.own(Postgres()), fleet.own(Webhook())
    nodes = {name: fleet.node(name) for name in "abcd"}
    shared = {"oracle": database.url, "fleet": {"lease": "2s"}, "outputs": {"webhook": hook.url}}
    one = fleet.daemon("one", **shared).start().verified(*nodes)
    kept = baselines(one.stored(*nodes))
    two = fleet.daemon("two", **shared).start()
    until(lambda: owned(two) and owned(one) | owned(two) == set(nodes))
    assert not owned(one) & owned(two)

    # Neither can vouch for the other's nodes.
    until(lambda: one.rimmd("status", "--own")["outcome"]["exit_status"] == 0)
    assert "elsewhere" in one.rimm("status", status=2).stdout

    # A detection under one daemon escalates under the other.
    here, there = min(owned(one)), min(owned(two))
    nodes[here].flip_cr0(WRITE_PROTECT)
    (alert,) = until(lambda: two.alerts(kind="changed"))
    until(lambda: two.node(there)["escalated"])

    # With no database, each goes on with the nodes that it has.
    database.crash()
    until(lambda: "leases" in one.status()["problems"])
    for daemon in (one, two):
        daemon.measured(min(owned(daemon)), "alignment", 15)
    database.start()
    until(lambda: not one.status()["problems"] and not two.status()["problems"])
    until(lambda: owned(one) and owned(two) and owned(one) | owned(two) == set(nodes))

    # A daemon that was frozen past its lease raises no SMI when it wakes.
    with frozen(one.process.pid):
        until(lambda: owned(two) == set(nodes))
    until(lambda: one.status()["states"].get("elsewhere") and owned(one))

    two.stop(signal.SIGKILL)
    until(lambda: owned(one) == set(nodes))
    assert [found["id"] for found in one.alerts(kind="changed")] == [alert["id"]]
    nodes[here].flip_cr0(WRITE_PROTECT)
    until(lambda: "resolved" in hook.events("changed"))
    assert baselines(one) == kept
    # An SMI from a former owner would be rejected, as its channel has been replaced.
    assert {found["kind"] for found in one.alerts(resolved=True) if found["node"]} == {
        "changed",
        "detected",
    }
    assert all(len(node.callers) <= 10 for node in nodes.values())

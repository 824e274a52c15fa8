"""Seeded mixes of faults around a daemon, with drills throughout.

Each seed has a daemon, a node that is drilled, one that is left alone, and three outputs. Seeds
spend most of their time waiting, so many run at once. Set RIMM_SEEDS to run those that it lists.
"""

import os
import random
import tempfile
import threading
import traceback
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from http.client import HTTPException
from pathlib import Path

import pytest

from fleet_faults import changed, full_disk, write_lock
from fleet_harness import ALIGNMENT, WRITE_PROTECT, Fleet, bundle
from hosted_process import hosted_program
from postgres_server import Postgres, Relay
from receivers import Syslog, Webhook, json_lines
from waiting import until

pytestmark = pytest.mark.lab

PERIOD = 1.5
LOOK_EVERY = 0.25
AT_ONCE = 20
STEPS = [-86_400, -3600, 0, 3600]
CHECKS = {"watch.write_protect": WRITE_PROTECT, "watch.alignment": ALIGNMENT}


class Trial:
    def __init__(self, fleet, postgres, seed):
        self.seed, self.done, self.story = seed, threading.Event(), []
        self.stopped = threading.Event()
        self.node, _ = fleet.node("drilled"), fleet.node("healthy")
        self.hook, self.syslog = fleet.own(Webhook()), fleet.own(Syslog(fleet.folder))
        self.lines = fleet.folder / "alerts.jsonl"
        self.relay = fleet.own(Relay(postgres, f"seed{seed}")) if seed % 2 else None
        self.daemon = fleet.daemon(
            oracle=self.relay and self.relay.url,
            fleet={"lease": "4s"},
            alerts={"silence_after": "8s", "recheck": "1s", "heartbeat": "5s"},
            outputs={"webhook": self.hook.url, "syslog": self.syslog.path, "jsonl": self.lines},
            overrides={subject: {"every": f"{PERIOD * 1000:.0f}ms"} for subject in CHECKS}
            | {"watch.unprotected": {"every": "5s"}},
        )
        # Each is held while a fault of the database, the host or an output lasts.
        self.turns = self.database, self.host, _ = [threading.Lock() for _ in range(3)]

    def faults(self, chance):
        """By what they spoil. Each list is drawn from by a thread of its own."""
        daemon, hook, relay = self.daemon, self.hook, self.relay
        database = {"lock": lambda: write_lock(daemon.state)}
        if relay:
            database = {"down": relay.down, "failover": relay.failover}
        host = {
            "disk": lambda: full_disk(daemon),
            "clock": lambda: nullcontext(daemon.set_clock(chance.choice(STEPS))),
        }
        outputs = {
            "400": lambda: changed(hook, status=400),
            "503": lambda: changed(hook, status=503),
            "429": lambda: changed(hook, status=429, headers={"Retry-After": "2"}),
            "syslog": self.syslog.away,
        }
        return [database, host, outputs]

    def spoil(self, part):
        chance = random.Random(f"{self.seed} {part}")
        faults = self.faults(chance)[part]
        while self.rounds(chance.randint(1, 3)):
            name, length = chance.choice(sorted(faults)), chance.randint(1, 8 if part == 0 else 3)
            self.story.append(name)
            # So a fault that keeps the daemon from measuring never ends, and fails the test.
            with self.turns[part], faults[name]():
                self.rounds(length, unless=self.stopped.is_set)

    def rounds(self, count, unless=bool):
        """Waits for so many measurements of the healthy node. False once the drills are over."""
        for _ in range(count):
            seen = self.runs()
            until(
                lambda seen=seen: self.done.is_set() or unless() or self.runs() != seen,
                every=LOOK_EVERY,
            )
        return not self.done.is_set()

    def runs(self):
        """None while the daemon is being restarted."""
        with suppress(OSError, HTTPException):
            return self.daemon.check("healthy", "alignment")["runs"]

    def drills(self):
        """Makes each of four drills once, so that a message can be told to be about it."""
        chance = random.Random(self.seed)
        drills = [(subject, cpu) for subject in CHECKS for cpu in (0, 1)]
        chance.shuffle(drills)
        for subject, cpu in drills:
            self.rounds(chance.randint(0, 1))
            self.story.append(f"drill {subject} {cpu}")
            self.node.flip_cr0(CHECKS[subject], cpu)
            self.daemon.measured("drilled", subject.removeprefix("watch."), 3, every=LOOK_EVERY)
            self.node.flip_cr0(CHECKS[subject], cpu)
            if chance.random() < 0.15:
                # No daemon can keep an alert with no Oracle and no disk.
                with self.host:
                    self.story.append("restart")
                    self.restart()
        return set(drills)

    def restart(self):
        # With the Oracle away, it keeps its alerts, and says that it cannot keep baselines.
        if self.daemon.stop() != 0:
            last = self.daemon.log.read_text().rpartition("the daemon has stopped")[2]
            assert last.startswith(", but the latest changes to baselines are not stored")
            assert "are lost" not in last
        # It refuses to start while it cannot open its Oracle.
        self.stopped.set()
        with self.database:
            self.daemon.start().verified("drilled", "healthy")
            self.stopped.clear()

    def run(self):
        self.daemon.verified("drilled", "healthy").stored("drilled", "healthy")
        with ThreadPoolExecutor(3) as pool:
            spoilers = [pool.submit(self.spoil, part) for part in range(3)]
            try:
                drills = self.drills()
            finally:
                self.done.set()
        for spoiler in spoilers:
            spoiler.result()

        def settled():
            status = self.daemon.status()
            busy = ("problems", "open_alerts", "unrecorded_alerts", "outbox")
            return not any(status[name] for name in busy) and all(
                "changed" not in node["tally"] for node in status["nodes"]
            )

        until(lambda: drills <= reported(self.webhook()), every=LOOK_EVERY)
        until(settled, every=LOOK_EVERY)
        alerts = until(lambda: self.daemon.alerts(resolved=True))
        blamed = {(alert["node"], alert["kind"]) for alert in alerts if alert["node"]}
        assert blamed <= {("drilled", "changed"), ("drilled", "detected")}
        recorded = {alert["id"] for alert in alerts if alert["node"]}
        for read in (self.webhook, lambda: self.syslog.messages, lambda: json_lines(self.lines)):
            until(lambda read=read: recorded <= ended(read()))
            assert_in_order(read())
        for messages in (self.webhook(), json_lines(self.lines)):
            assert reported(messages) == drills
        assert self.daemon.stop() == 0

    def webhook(self):
        return self.hook.messages.copy()


def ended(messages):
    return {message["alert"]["id"] for message in messages if message["event"] == "resolved"}


def reported(messages):
    news = (one["alert"] for one in messages if one["event"] in ("opened", "grew"))
    changes = (alert for alert in news if alert["kind"] == "changed")
    return {(a["subject"], found["cpu"]) for a in changes for found in a["detail"]["findings"]}


def assert_in_order(messages):
    """A message may come twice, but never after a later one of its alert."""
    by_alert = defaultdict(list)
    for message in messages:
        if "alert" in message:
            by_alert[message["alert"]["id"]].append(message)
    for own in by_alert.values():
        numbers = [message["sequence"] for message in own]
        assert numbers == sorted(numbers)
        assert set(numbers) == set(range(1, numbers[-1] + 1))
        assert len({message["id"] for message in own}) == numbers[-1]
        assert own[0]["event"] == "opened"
        assert all((m["event"] == "resolved") <= (m["sequence"] == numbers[-1]) for m in own)


@pytest.mark.parametrize("count", [6, pytest.param(200, marks=pytest.mark.full)])
def test_every_drill_is_reported_in_order_and_no_healthy_node_is_blamed(kernel, snapshot, count):
    seeds = [int(seed) for seed in os.environ.get("RIMM_SEEDS", "").split()] or range(count)
    # These are made once, before the threads ask for them.
    bundle(kernel), hosted_program()
    starting = threading.Lock()

    def failure(seed):
        with (
            tempfile.TemporaryDirectory(prefix="rimm-seed-") as folder,
            Fleet(Path(folder), kernel, snapshot) as fleet,
        ):
            trial = Trial(fleet, postgres, seed)
            trial.daemon.set_clock(0)
            try:
                # Starts are the only costly part, so they take turns.
                with starting:
                    trial.daemon.start()
                return trial.run()
            except AssertionError:
                log = trial.daemon.log.read_text()[-3000:]
                return f"seed {seed}: {trial.story}\n{traceback.format_exc()}\n{log}"

    with closing(Postgres()) as postgres, ThreadPoolExecutor(AT_ONCE) as pool:
        failures = [text for text in pool.map(failure, seeds) if text]
    assert not failures, "\n".join(failures)

"""A running `rimmd run`: its config, its clock and its API."""

import json
import os
import signal
import subprocess
import time
import urllib.error
import urllib.request
from http.client import HTTPException
from pathlib import Path

from harness import rimm, rimmd
from rimm_lab.rimmd import rimmd_path
from waiting import PATIENCE_S, until

FAKETIME = "/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1"


_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value)


def merged(base, changes):
    """`changes` laid over `base`, table by table. None removes a key."""
    both = base | {
        key: merged(base[key], value) if isinstance(value, dict) and key in base else value
        for key, value in changes.items()
    }
    return {key: value for key, value in both.items() if value is not None}


class Daemon:
    def __init__(self, config, settings, program=None):
        self.program = program or rimmd_path()
        self.config, self.settings, self.process = config, {}, None
        self.state, self.log = config.with_suffix(".state"), config.with_suffix(".log")
        self.environment = {}
        self.configure(**settings)

    def set_clock(self, seconds):
        """Puts the wall clock of the daemon's process, and no other clock, this far ahead.

        The first call must come before the start. A later one takes effect within a second or two.
        """
        assert Path(FAKETIME).exists(), "this test needs libfaketime installed"
        clock, draft = self.config.with_suffix(".clock"), self.config.with_suffix(".draft")
        draft.write_text(f"{seconds:+}\n")
        draft.rename(clock)
        self.environment = {
            "LD_PRELOAD": FAKETIME,
            "FAKETIME_TIMESTAMP_FILE": str(clock),
            "FAKETIME_CACHE_DURATION": "0",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        if self.process:
            until(lambda: abs(self.status()["now_ms"] / 1000 - time.time() - seconds) < 60)

    def configure(self, **changes):
        self.settings = merged(self.settings, changes)
        self.config.write_text("".join(f"{k} = {toml(v)}\n" for k, v in self.settings.items()))

    def launch(self):
        (self.state / "url").unlink(missing_ok=True)
        with self.log.open("a") as log:
            # SIGXFSZ stays ignored, so that a limit on file size acts like a full disk.
            command = [self.program, "run", self.config]
            self.process = subprocess.Popen(
                command, stderr=log, restore_signals=False, env=os.environ | self.environment
            )

    def start(self):
        self.launch()
        until(lambda: (self.state / "url").exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.url = (self.state / "url").read_text().strip()
        self.token = (self.state / "token").read_text().strip()
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        status = self.process.wait(PATIENCE_S)
        # libfaketime removes these only at a clean exit.
        for name in ("faketime_shm", "sem.faketime_sem") if self.environment else ():
            Path(f"/dev/shm/{name}_{self.process.pid}").unlink(missing_ok=True)
        return status

    def close(self):
        if self.process and self.process.poll() != 0:
            self.stop(signal.SIGKILL)
            print(self.log.read_text()[-4000:])

    def request(self, path, body=None, **headers):
        """The status and the text of the answer."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers)
        request.add_header("content-type", "application/json")
        try:
            with _HTTP.open(request, timeout=PATIENCE_S) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def is_listening(self):
        try:
            return bool(self.request("/metrics"))
        except (OSError, HTTPException):
            return False

    def ask(self, path, body=None):
        return json.loads(self.request(path, body, authorization=f"Bearer {self.token}")[1])

    def reload(self, **changes):
        self.configure(**changes)
        return self.ask("/api/reload", {})

    def rimm(self, *arguments, **options):
        return rimm(*arguments, "--config", self.config, **options)

    def rimmd(self, *arguments, status=None):
        return rimmd(*arguments, "--config", self.config, "--json", status=status).json

    def status(self):
        return self.ask("/api/status")

    def node(self, name):
        return self.ask(f"/api/status?checks=true&node={name}")["nodes"][0]

    def check(self, node, name):
        checks = self.node(node).get("checks", [])
        return next((one for one in checks if one["subject"].endswith(f".{name}")), {"runs": 0})

    def measured(self, node, name, times, **options):
        """Waits for so many more runs of a Check, and gives its state."""
        goal = self.check(node, name)["runs"] + times
        return until(lambda: (check := self.check(node, name))["runs"] >= goal and check, **options)

    def verified(self, *nodes):
        """Waits until both scheduled Checks have been found unchanged on these nodes."""
        for node in nodes:
            until(lambda node=node: self.node(node)["tally"].get("unchanged", 0) >= 2)
        return self

    def stored(self, *nodes):
        """Waits until the Oracle has both baselines of these nodes."""
        wanted = {(node, check) for node in nodes for check in ("alignment", "table")}

        def found():
            shown = self.rimmd("baseline", "show").get("baselines", [])
            return {(one["node"], one["check"]) for one in shown}

        until(lambda: wanted <= found())
        return self

    def alerts(self, resolved=False, **wanted):
        found = self.ask(f"/api/alerts?all={json.dumps(resolved)}").get("alerts", [])
        return [alert for alert in found if wanted.items() <= alert.items()]

    def audit(self, action):
        return [
            entry for entry in self.rimmd("alerts", "audit")["audit"] if entry["action"] == action
        ]

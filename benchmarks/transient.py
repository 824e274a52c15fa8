"""The transient experiment of the dissertation's section 8.3.1, scaled in time.

    python benchmarks/transient.py SNAPSHOT [--kernel IMAGE]

A drill moves one CPU's IDTR for a moment, after a pause of 0 to 30 s, again and again. The hosted
Inspector takes every measurement. Random intervals are a real daemon's, 250 times faster than
written, and the detections are those that it reports. The daemon has no fixed intervals, so for
those the reference client sends the Bins, on a clock of its own.

A blind drill is caught with probability hold / interval under either. A wary one has learnt the
interval, and waits whenever it would overlap the measurement that it expects next.
"""

import argparse
import math
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

from fleet_harness import Fleet
from hosted_process import Hosted, hosted_program
from mock_node import MockNode
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.plugins import encode, load_catalog
from rimm_firmware.wire.messages import Task
from rimmkit.compiling import bundle_for
from waiting import until

SCALE = 250
CPU = (0).to_bytes(4, "little")
IDTR_BASE = 32
# Table 8.1: the hold, the mean interval, and how many of how many the prototype detected.
SCENARIOS = [(0.5, 10, 51 / 1127), (0.1, 10, 37 / 3398), (0.1, 30, 4 / 1610), (0.1, 5.5, 52 / 1693)]
PACK = 'check idtr {\n  title "IDTR"\n  every 1s\n  measure register(idtr)\n}\n'


class Drill:
    """Puts the Inspector's CPU in the state that it has at a given time."""

    def __init__(self, inspector, hold, interval, wary, seed):
        self.inspector, self.hold, self.interval, self.wary = inspector, hold, interval, wary
        self.chance, self.clean = random.Random(seed), inspector.ask("get_cpu", CPU)
        self.moved = bytearray(self.clean)
        self.moved[IDTR_BASE + 1] ^= 0x10
        self.count, self.start, self.measured_at = 0, self.chance.uniform(0, 30), 0.0

    def before_smi(self, now):
        while True:
            expected = self.measured_at + self.interval
            if self.wary and self.start <= expected < self.start + self.hold:
                self.start = expected + self.hold / 100
            if self.start + self.hold > now:
                break
            self.count += 1
            self.start += self.hold + self.chance.uniform(0, 30)
        self.inspector.ask("set_cpu", CPU + (self.moved if self.start <= now else self.clean))
        self.measured_at = now


def fixed(snapshot, hold, interval, wary, span):
    manifest = load_catalog([]).find("register").manifest
    parameters = encode(manifest, {"name": "idtr"}).parameters
    with Hosted(hosted_program(), snapshot) as inspector:
        channel, drill = inspector.connect(), Drill(inspector, hold, interval, wary, seed=1)
        task = Task(channel.primitives["rimm/register"], parameters=parameters)
        baseline, caught = channel.run([task]).entries[0].records, 0
        for tick in range(1, int(span / interval)):
            drill.before_smi(tick * interval)
            caught += channel.run([task]).entries[0].records != baseline
        return caught, drill.count, interval


class DrilledNode(MockNode):
    drill = None

    def answer(self, request, caller):
        with self.lock:
            if self.drill and request["op"] == "exchange":
                self.drill.before_smi((time.monotonic() - self.began) * SCALE)
            return super().answer(request, caller)


def by_daemon(snapshot, bundle, hold, interval, wary, span):
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), None) as fleet:
        node = fleet.own(DrilledNode(Path(folder) / "node", snapshot))
        daemon = fleet.daemon(
            nodes={"node": {"group": "all", "lab": "node"}},
            groups={"all": {"bundles": [bundle]}},
            overrides={"*": {"every": f"{round(interval / SCALE * 1e3)}ms"}},
            budget={"bins_per_second": 2000, "bin_us": 1500},
        ).start()
        runs = until(lambda: daemon.check("node", "idtr")["runs"])
        with node.lock:
            drill = Drill(node.inspector, hold, interval, wary, seed=1)
            node.began, node.drill = time.monotonic(), drill
        time.sleep(span / SCALE)
        check, count = daemon.check("node", "idtr"), drill.count
        daemon.stop()
        alerts = daemon.rimmd("alerts", "list", "--all")["alerts"]
        changed = sum(alert["count"] for alert in alerts if alert["kind"] == "changed")
        return check["transients"] + changed, count, span / (check["runs"] - runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("snapshot", type=Path, help="from `rimm lab snapshot`")
    parser.add_argument("--kernel", type=Path, help="its kernel (default: 6.1-cloud)")
    parser.add_argument("--hours", type=float, default=4, help="unscaled time for each row")
    options = parser.parse_args()
    snapshot, span = options.snapshot.resolve(), options.hours * 3600
    with tempfile.TemporaryDirectory() as folder:
        (pack := Path(folder) / "transient.rimm").write_text(PACK)
        bundle = bundle_for(pack, options.kernel or fetch_kernel("6.1-cloud"))
    print("hold  intervals      drill  detected     rate  expected if blind (95%)  Table 8.1")
    rows = [(*scenario, False) for scenario in SCENARIOS] + [(*SCENARIOS[0], True)]
    for hold, interval, published, wary in rows:
        for kind, (caught, count, mean) in (
            ("fixed", fixed(snapshot, hold, interval, wary, span)),
            ("random", by_daemon(snapshot, bundle, hold, interval, wary, span)),
        ):
            expected = hold / mean
            margin = 1.96 * math.sqrt(expected * (1 - expected) / count)
            row = f"{hold} s {kind:6} {mean:4.1f} s  {'wary' if wary else 'blind':5}"
            row += f" {caught:4}/{count:<5} {caught / count:6.2%}  {expected:6.2%} ± {margin:.2%}"
            print(row if wary else f"{row}           {published:.2%}", flush=True)


if __name__ == "__main__":
    main()

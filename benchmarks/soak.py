"""Counts the false alarms of all the shipped Linux packs on a busy Debian guest.

    python benchmarks/soak.py [--sweeps 500] [--bin-us 1500] [--period 4] [KERNEL...]

The sweeps are shared out among the kernels. Each boots with systemd and IMA, and has its workload's
programs approved. The daemon then measures it from SMM while `rimm-workload` runs. A sweep is one
measurement of every Check. Last come the drills, with the workload still running. It exits with 1
after an alert, a failed drill, or a Check that was ever `changed`, `skipped` or `error`.
"""

import argparse
import math
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

from rimm_compiler.fetch.sources import fetch_kernel
from soak import DRILLS, PERIOD_S, server


def soak(name, sweeps, bin_us, period_s):
    """Prints what came of one kernel, and says whether all was well."""

    began, told = time.monotonic(), set()

    def say(text):
        print(f"{name}, {time.monotonic() - began:.0f} s: {text}", file=sys.stderr, flush=True)

    def progress(watched):
        slowest = min(watched.runs, key=watched.runs.get)
        say(f"{watched.sweeps} of {sweeps} sweeps, with {slowest} last")
        for subject, kind, detail in watched.alarms:
            if (subject, kind) not in told:
                say(f"false alarm: {subject}, {kind}: {detail}")
        told.update(alarm[:2] for alarm in watched.alarms)

    with (
        tempfile.TemporaryDirectory(prefix="rimm-soak-") as folder,
        server(fetch_kernel(name), Path(folder)) as busy,
    ):
        say("booted")
        approvals = busy.approve()
        say("approved " + ", ".join(one["what"] or one["content"] for one in approvals))
        with busy.working() as rounds:
            watched = busy.watch(sweeps, bin_us=bin_us, period_s=period_s, progress=progress)
            tests = busy.drill(DRILLS)
            say("drilled")
    missed = [drill for drill in DRILLS if tests.get(drill, {}).get("status") != "passed"]
    print(
        f"{name}: {watched.sweeps} sweeps of {len(watched.runs) - len(watched.inapplicable)} Checks"
    )
    print(f"  {sum(watched.runs.values())} measurements, after {len(approvals)} approvals")
    print("  rounds of the workload:", ", ".join(f"{job} {n}" for job, n in rounds.items()))
    print("  transients:", ", ".join(f"{x} {n}" for x, n in watched.transients.items()) or "none")
    print(f"  {len(watched.alarms)} false alarms", *watched.alarms, sep="\n    ")
    found = f"  {len(DRILLS) - len(missed)} of {len(DRILLS)} drills found"
    print(found, *(tests.get(drill, drill) for drill in missed), sep="\n    ", flush=True)
    return not watched.alarms and not missed


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kernels", nargs="*", default=["6.1-cloud", "6.12-cloud", "newest-cloud"])
    parser.add_argument("--sweeps", type=int, default=500, help="in all")
    parser.add_argument(
        "--bin-us", type=int, default=1500, help="as in the daemon's config. 150 is far slower"
    )
    parser.add_argument(
        "--period", type=float, default=PERIOD_S, help="seconds between measurements of a Check"
    )
    given = parser.parse_args()
    each = math.ceil(given.sweeps / len(given.kernels))
    results = [soak(name, each, given.bin_us, given.period) for name in given.kernels]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Counts the false alarms of all the shipped Linux packs on a busy Debian guest.

    python benchmarks/soak.py [--sweeps 500] [--bin-us 1500] [KERNEL...]

The sweeps are shared out among the kernels. Each boots with systemd and IMA, and has its workload's
programs approved. The daemon then measures it from SMM while `rimm-workload` runs. A sweep is one
measurement of every Check. Last come the drills, with the workload still running. It exits with 1
after an alert, a failed drill, or a Check that was ever `changed`, `skipped` or `error`.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

from rimm_compiler.fetch.sources import fetch_kernel
from soak import DRILLS, server


def soak(name, sweeps, bin_us):
    """Prints what came of one kernel, and says whether all was well."""

    def progress(done):
        print(f"{name}: {done} of {sweeps} sweeps", file=sys.stderr, flush=True)

    with (
        tempfile.TemporaryDirectory(prefix="rimm-soak-") as folder,
        server(fetch_kernel(name), Path(folder)) as busy,
    ):
        approvals = busy.approve()
        with busy.working() as rounds:
            watched = busy.watch(sweeps, bin_us=bin_us, progress=progress)
            tests = busy.drill(DRILLS)
    missed = [drill for drill in DRILLS if tests.get(drill, {}).get("status") != "passed"]
    print(f"{name}: {watched.sweeps} sweeps of {len(watched.runs)} Checks")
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
    given = parser.parse_args()
    each = math.ceil(given.sweeps / len(given.kernels))
    results = [soak(name, each, given.bin_us) for name in given.kernels]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

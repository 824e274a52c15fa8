"""One daemon's memory for each further node, with all the Linux packs at their own schedules.

    python benchmarks/fleet_packs.py SNAPSHOT [--kernel IMAGE] [--set NAME=VALUE]

Every node begins at once. It gives the resident memory after some minutes of watching, and the
peak, which comes during the first sweeps. It exits 1 if a Check was late, or an alert was raised.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

from fleet_harness import Fleet
from hosted_process import hosted_program
from process_figures import cpu_seconds, peak_mib, resident_mib, restart_peak
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.pack import linux_pack_names
from rimmkit.compiling import bundle_for
from waiting import outlast, until

PACKS = linux_pack_names()


def serve(count, bundle, snapshot, seconds):
    """The daemon's resident memory at the end and at its peak, and whether all went well."""
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), None) as fleet:
        daemon = fleet.daemon(
            nodes={f"n{n}": {"group": "all", "snapshot": snapshot} for n in range(count)},
            groups={"all": {"bundles": [bundle]}},
            hosted_inspector=hosted_program(),
            budget=None,
            alerts=None,
        ).start()
        pid = daemon.process.pid

        def tallies():
            return [node["tally"] for node in daemon.status()["nodes"]]

        # Unpacking the Bundle takes more for a moment than many nodes do, and would hide them.
        until(lambda: any("unchanged" in one for one in tallies()), every=0.5)
        restart_peak(pid)
        until(lambda: all(one and "pending" not in one for one in tallies()), within=3600, every=2)
        before = cpu_seconds(pid)
        outlast(seconds)
        cores, memory = (cpu_seconds(pid) - before) / seconds, (resident_mib(pid), peak_mib(pid))
        late = Counter()
        for node in daemon.ask("/api/status?checks=true")["nodes"]:
            for one in node["checks"] + node["triggers"]:
                late += {one["subject"]: one["missed_schedules"]}
        alerts = daemon.alerts(resolved=True)
        daemon.stop()
    print(
        f"{count:4} nodes: {memory[0]:.1f} MiB, {memory[1]:.1f} at the peak, {cores:.2f} cores, "
        f"{late.total()} missed schedules, {len(alerts)} alerts",
        *(f"\n  {subject} was late {times} times" for subject, times in late.most_common(5)),
        flush=True,
    )
    return memory, not late and not alerts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("snapshot", type=Path, help="from `rimm lab snapshot`")
    parser.add_argument("--kernel", type=Path, help="its kernel (default: 6.1-cloud)")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--nodes", type=int, nargs=2, default=[20, 200])
    parser.add_argument("--seconds", type=int, default=120, help="of watching, after first sweeps")
    options = parser.parse_args()
    settings = dict(setting.split("=", 1) for setting in options.set)
    bundle = bundle_for(PACKS, options.kernel or fetch_kernel("6.1-cloud"), settings=settings)
    (few, well), (many, still_well) = (
        serve(count, bundle, options.snapshot.resolve(), options.seconds) for count in options.nodes
    )
    further = options.nodes[1] - options.nodes[0]
    each, at_peak = ((more - less) / further for less, more in zip(few, many, strict=True))
    print(f"{each:.2f} MiB for each further node, and {at_peak:.2f} at the peak")
    sys.exit(not (well and still_well))


if __name__ == "__main__":
    main()

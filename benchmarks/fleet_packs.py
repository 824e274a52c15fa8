"""One daemon's memory for each further node, with all the Linux packs at their own schedules.

    RIMMD=runtime/target/release/rimmd python benchmarks/fleet_packs.py SNAPSHOT [--kernel IMAGE]

Every node begins at once, and the peak is taken when each has measured every Check. So it includes
all the first sweeps of the kernel's code, which hold the most memory.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

from fleet_harness import Fleet
from hosted_process import hosted_program
from process_figures import peak_mib, restart_peak
from rimm_compiler.fetch.sources import fetch_kernel
from rimmkit.compiling import bundle_for
from waiting import until

PACKS = ["linux-core", "linux-files", "linux-hidden", "linux-hooks", "linux-settings"]


def serve(count, bundle, snapshot):
    """The peak of the daemon's resident memory."""
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), None) as fleet:
        daemon = fleet.daemon(
            nodes={f"n{n}": {"group": "all", "snapshot": snapshot} for n in range(count)},
            groups={"all": {"bundles": [bundle]}},
            hosted_inspector=hosted_program(),
            budget=None,
            alerts=None,
        ).start()

        # Unpacking the Bundle takes more for a moment than many nodes do, and would hide them.
        until(lambda: any("unchanged" in node["tally"] for node in daemon.status()["nodes"]))
        restart_peak(daemon.process.pid)

        def swept():
            nodes = daemon.status()["nodes"]
            tallies = [node["tally"] for node in nodes]
            return all("unchanged" in one and "pending" not in one for one in tallies) and nodes

        late = sum(node["missed_schedules"] for node in until(swept, within=3600, every=2))
        memory, alerts = peak_mib(daemon.process.pid), daemon.alerts(resolved=True)
        daemon.stop()
    print(
        f"{count:4} nodes: {memory:.1f} MiB, {late} missed schedules, {len(alerts)} alerts",
        flush=True,
    )
    return memory


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("snapshot", type=Path, help="from `rimm lab snapshot`")
    parser.add_argument("--kernel", type=Path, help="its kernel (default: 6.1-cloud)")
    parser.add_argument("--nodes", type=int, nargs=2, default=[20, 200])
    options = parser.parse_args()
    bundle = bundle_for(PACKS, options.kernel or fetch_kernel("6.1-cloud"))
    few, many = (serve(count, bundle, options.snapshot.resolve()) for count in options.nodes)
    print(f"{(many - few) / (options.nodes[1] - options.nodes[0]):.2f} MiB for each further node")


if __name__ == "__main__":
    main()

"""One daemon on 100 and on 1,000 hosted nodes, each at 12 small Bins a second.

    RIMMD=runtime/target/release/rimmd python benchmarks/fleet.py SNAPSHOT [--kernel IMAGE]

The figures are the daemon's own. Each node is also a process, which on a real fleet would be the
node's own SMM, and which here competes with the daemon for the same cores.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

from fleet_harness import Fleet
from hosted_process import hosted_program
from process_figures import cpu_seconds, peak_mib
from rimm_compiler.fetch.sources import fetch_kernel
from rimmkit.compiling import bundle_for
from waiting import until

RATE = 12
# The first Check is always due, so that the Bin rate sets the pace. The second reads the Oracle.
PACK = """
check write_protect {
  title "Write protection"
  every 5ms
  measure register(cr0, mask: bit(16))
  expect bit(16)
}

check table {
  title "The system call table"
  every 10s
  measure memory(@sys_call_table, length: 2048)
}
"""


def serve(count, bundle, snapshot, seconds):
    """Bins a second a node, CPU seconds a Bin, and the peak of resident memory."""
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), None) as fleet:
        nodes = {f"n{n}": {"group": "all", "snapshot": snapshot} for n in range(count)}
        daemon = fleet.daemon(
            nodes=nodes,
            groups={"all": {"bundles": [bundle]}},
            hosted_inspector=hosted_program(),
            budget={"bins_per_second": RATE},
            alerts=None,
        ).start()

        def sample():
            status = daemon.status()
            bins = sum(node["smis"]["count"] for node in status["nodes"])
            return bins, cpu_seconds(daemon.process.pid), status["now_ms"] / 1000

        def settled():
            time.sleep(2)
            tallies = [node["tally"] for node in daemon.status()["nodes"]]
            return all("unchanged" in tally and "pending" not in tally for tally in tallies)

        until(settled, within=600)
        before = sample()
        time.sleep(seconds)
        bins, cpu, wall = (new - old for new, old in zip(sample(), before, strict=True))
        memory, alerts = peak_mib(daemon.process.pid), daemon.alerts(resolved=True)
        daemon.stop()
    rate = bins / wall / count
    print(
        f"{count:5} nodes: {rate:5.2f} Bins/s each, {cpu / wall:.3f} cores, "
        f"{cpu / bins * 1e6:.0f} µs of CPU a Bin, {memory:.0f} MiB, {len(alerts)} alerts",
        flush=True,
    )
    for alert in alerts[:5]:
        print(f"    {alert['kind']}: {alert['title']}")
    return cpu / bins


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("snapshot", type=Path, help="from `rimm lab snapshot`")
    parser.add_argument("--kernel", type=Path, help="its kernel (default: 6.1-cloud)")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (pack := Path(folder) / "load.rimm").write_text(PACK)
        bundle = bundle_for(pack, options.kernel or fetch_kernel("6.1-cloud"))
    ratios = []
    for _ in range(options.rounds):
        sizes = (options.nodes // 10, options.nodes)
        few, many = (serve(n, bundle, options.snapshot.resolve(), options.seconds) for n in sizes)
        ratios.append(10 * many / few)
    print(
        f"ten times the nodes, at the same rate, cost {statistics.median(ratios):.1f} times the CPU"
    )


if __name__ == "__main__":
    main()

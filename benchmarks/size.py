"""A scan's Bins and memory, on a snapshot that is grown to more processes and to more CPUs.

    python benchmarks/size.py SNAPSHOT [--kernel IMAGE]

The snapshot must have four levels of page tables, as with `rimm lab up --cpu max,la57=off`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

from hosted_process import hosted_program
from large_machine import LargeMachine
from process_figures import peak_mib
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_lab.rimmd import rimmd_path
from rimmkit.compiling import bundle_for

PACKS = ["linux-core", "linux-hidden", "linux-hooks", "linux-settings"]
# Processes and CPUs. Each later row has ten times as many of one or both.
SIZES = [(1000, 8), (10_000, 8), (1000, 80), (10_000, 80)]


def scan(bundle, snapshot, oracle):
    """Its Bins, and the peak of the runtime's resident memory."""
    place = ["--snapshot", snapshot, "--hosted", hosted_program(), "--oracle", oracle]
    command = [rimmd_path(), "scan", bundle, *place, "--relayed"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        report, memory = json.loads(process.stdout.readline()), peak_mib(process.pid)
        process.communicate(b"delivered\n")
    if process.returncode:
        sys.exit(f"the scan is not clean: {report.get('outcome', report)}")
    return report["bins"]["bins"], memory


def measure(options, bundle, processes, cpus):
    with tempfile.TemporaryDirectory() as folder:
        path, oracle = Path(folder, "large"), Path(folder, "oracle.sqlite")
        with closing(LargeMachine(options.snapshot, path, options.kernel, cpus=cpus)) as machine:
            machine.add_processes(processes)
            machine.finish()
            scans = [scan(bundle, path, oracle) for _ in range(options.rounds)]
    return [statistics.median(figures) for figures in zip(*scans, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("snapshot", type=Path, help="from `rimm lab snapshot`")
    parser.add_argument("--kernel", type=Path, help="its kernel (default: 6.1-cloud)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--packs", nargs="+", default=PACKS)
    options = parser.parse_args()
    options.kernel = options.kernel or fetch_kernel("6.1-cloud")
    bundle, least = bundle_for(options.packs, options.kernel), None
    for processes, cpus in SIZES:
        bins, memory = measure(options, bundle, processes, cpus)
        least = least or (bins, memory)
        print(
            f"{processes:6} processes, {cpus:2} CPUs: "
            f"{bins:5.0f} Bins ({bins / least[0]:.1f} times), "
            f"{memory:.0f} MiB ({memory / least[1]:.2f} times)",
            flush=True,
        )


if __name__ == "__main__":
    main()

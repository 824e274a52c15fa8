"""The Inspector's speed against one-stream SHA-256, in the median of five runs of `rimm bench`.

    python benchmarks/speed.py [SNAPSHOT]

SNAPSHOT is of 6.1-cloud; without it, one is booted. Each ratio is taken within one run. It exits 1
if one misses its target, which needs two idle cores.
"""

import statistics
import sys

import rimmkit
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_lab.bench.experiment import PACK

RUNS, ROUNDS = 5, 5
# What is timed, what it is compared with, and the least that their ratio may be.
TARGETS = [
    ("memory", "one_stream", 2.5),
    ("code", "one_stream", 2.5),
    ("memory_all_cpus", "memory", 1.8),
    ("memory_first_sweep", "one_stream", 1.0),
    ("code_first_sweep", "one_stream", 1.0),
]


def main(snapshot: str | None = None) -> int:
    kernel = fetch_kernel("6.1-cloud")
    runs = [
        rimmkit.bench(kernel, snapshot=snapshot, packs=[str(PACK)], rounds=ROUNDS).bytes_per_second
        for _ in range(RUNS)
    ]
    missed = False
    for timed, against, least in TARGETS:
        ratios = [getattr(run, timed) / getattr(run, against) for run in runs]
        median = statistics.median(ratios)
        missed |= median < least
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{timed} / {against}: {median:.2f} ({spread}; the target is {least})")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

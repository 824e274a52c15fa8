"""A cold Target against vmlinux-to-elf on the same image, in CPU time and peak memory.

    python benchmarks/cold_target.py PATH/TO/vmlinux-to-elf [KERNEL...]

The peer is only run, from an environment of its own: `pipx install vmlinux-to-elf`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from rimm_compiler.fetch.sources import fetch_kernel

RUNS = 3
LOAD = "import sys; from rimm_compiler.loading import load_target; load_target(sys.argv[1])"


def cost(command: list[str], cache: str) -> tuple[float, float]:
    """CPU seconds and peak MiB."""
    environment = {**os.environ, "RIMM_CACHE": cache}
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(peer: str, *kernels: str) -> None:
    for name in kernels or ("6.1-cloud", "6.1-generic", "6.12-cloud", "6.12-generic"):
        image, ratios, peaks = str(fetch_kernel(name)), [], []
        for _ in range(RUNS):
            with tempfile.TemporaryDirectory() as folder:
                ours, peak = cost([sys.executable, "-c", LOAD, image], folder)
                theirs, _ = cost([peer, image, str(Path(folder, "vmlinux"))], folder)
            ratios.append(ours / theirs)
            peaks.append(peak)
        print(f"{name}: {statistics.median(ratios):.2f} of the peer's time, {max(peaks):.0f} MiB")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])

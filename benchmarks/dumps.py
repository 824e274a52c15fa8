"""A scan of a sparse dump of 64 GiB against one of 1 GiB, in time and in memory.

    python benchmarks/dumps.py [CORE]

Both hold one guest of 6.1-cloud, and zeros. CORE is QEMU's dump of such a guest; without it, one is
booted. It exits 1 if the larger takes over twice the time, or 300 MiB.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

from dump_files import Range, as_elf, as_lime, read_core
from harness import RIMM
from lab_nodes import booted
from qemu_monitor import dump_guest
from rimm_compiler.fetch.sources import fetch_kernel

GIB, RUNS = 1 << 30, 3
PACKS = ("linux-core", "linux-hidden", "linux-hooks", "linux-settings")


def resident(process: str) -> int:
    """The memory, in KiB, that a process and its descendants hold now."""
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{process}/status").read_text().split("VmRSS:")[1].split()[0])
        lists = Path(f"/proc/{process}/task").glob("*/children")
        children = [child for one in lists for child in one.read_text().split()]
        # Until a child has started its program, it shares its parent's memory.
        program = Path(f"/proc/{process}/exe").readlink()
        return own + sum(
            resident(x) for x in children if Path(f"/proc/{x}/exe").readlink() != program
        )
    return 0


def cost(kernel: Path, dump: Path) -> tuple[float, float, float]:
    """Seconds by the clock, CPU seconds, and the most MiB that its processes held together."""
    oracle = dump.with_name("oracle")
    command = [RIMM, "scan", *PACKS, "--kernel", kernel, "--snapshot", dump, "--oracle", oracle]
    began, peak = time.monotonic(), 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak = max(peak, resident(str(process.pid)))
        time.sleep(0.05)
    if ended[1]:
        sys.exit(f"the scan of {dump.name} failed")
    cpu = ended[2].ru_utime + ended[2].ru_stime
    return time.monotonic() - began, cpu, max(peak, ended[2].ru_maxrss) / 1024


def compare(kernel: Path, core: Path, folder: Path) -> bool:
    notes, ranges = read_core(core)
    held, met = sum(one.length for one in ranges), True
    writers = {
        "ELF, with CPU state": lambda file, all: as_elf(core, file, all, notes),
        "LiME, with none": lambda file, all: as_lime(core, file, all),
    }
    for name, write in writers.items():
        padded = {n: [*ranges, Range(4 * GIB, n * GIB - held)] for n in (1, 64)}
        dumps = [write(folder / f"{n}.dump", all) for n, all in padded.items()]
        cost(kernel, dumps[0])  # This compiles the packs.
        runs = [[cost(kernel, dump) for dump in dumps] for _ in range(RUNS)]
        clock, cpu = (statistics.median(big[n] / small[n] for small, big in runs) for n in (0, 1))
        peak = max(big[2] for _, big in runs)
        print(f"{name}: {clock:.2f} times the time, {cpu:.2f} times the CPU time, {peak:.0f} MiB")
        met &= clock <= 2 and peak < 300
    return met


def main(*given: str) -> int:
    kernel = fetch_kernel("6.1-cloud")
    with tempfile.TemporaryDirectory() as name:
        core = Path(given[0]) if given else Path(name, "core")
        if not given:
            with booted(kernel) as node:
                dump_guest(node.folder / "qmp.sock", core)
        return 0 if compare(kernel, core, Path(name)) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

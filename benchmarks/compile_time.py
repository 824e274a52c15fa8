"""`rimm compile` with a cached Target against a cold one, and with ten times the Checks.

    python benchmarks/compile_time.py [KERNEL]

Each figure is the median ratio of CPU times, from interleaved runs of the whole command.
"""

import resource
import statistics
import subprocess
import sys
import tempfile
from os import environ
from pathlib import Path

from rimm_compiler.fetch.sources import fetch_kernel

RUNS = 3
RIMM = Path(sys.executable).with_name("rimm")
CHECK = 'check c{0} {{\n  title "T"\n  measure memory(@_stext + {0} * 64, length: 64)\n}}\n'


def seconds(pack: Path | str, image: Path, cache: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command: list[Path | str] = [RIMM, "compile", pack, "--kernel", image, "-o", cache / "out"]
    # Python's own compiling is kept out of every run but the first, as it is in an installation.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache.parent / "pyc")}
    settings = environ | bytecode | {"RIMM_CACHE": str(cache)}
    subprocess.run(command, env=settings, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def show(what: str, pairs: list[tuple[float, float]]) -> None:
    ratio = statistics.median(a / b for a, b in pairs)
    first, second = map(statistics.median, zip(*pairs, strict=True))
    print(f"{what}: {ratio:.2f} ({first:.2f} s against {second:.2f} s)")


def main(kernel: str = "6.1-cloud") -> None:
    image = fetch_kernel(kernel)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seconds("linux-core", image, folder / "first")
        for pack in ("linux-core", "linux-settings"):
            pairs = []
            for run in range(RUNS):
                cold = seconds(pack, image, cache := folder / f"{pack}-{run}")
                pairs.append((seconds(pack, image, cache), cold))
            show(f"{pack}, cached / cold", pairs)
        for count in (100, 1000, 10_000):
            (folder / f"{count}.rimm").write_text("".join(map(CHECK.format, range(count))))
        for few, many in ((100, 1000), (1000, 10_000)):
            packs = [folder / f"{count}.rimm" for count in (many, few)]
            times = [[seconds(path, image, cache) for path in packs] for _ in range(RUNS)]
            show(f"{many:,} Checks / {few:,}", [(a, b) for a, b in times])


if __name__ == "__main__":
    main(*sys.argv[1:])

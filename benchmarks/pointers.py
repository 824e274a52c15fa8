"""How many of a kernel's function pointers the shipped packs watch.

    python benchmarks/pointers.py SNAPSHOT [--kernel IMAGE] [--debug FOLDER]

It draws pointers at random from the snapshot, redirects each to memory that nothing owns, and
counts those that a scan finds. Null pointers are drawn and counted apart. `--debug` names the
kernel's unpacked debug package, which gives the types of its variables, and needs drgn.
"""

import argparse
import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

from pointer_trial import trial_of
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.pack import linux_pack_names

PACKS = linux_pack_names()


def report(title, pointers, drawn, missed):
    found = len(drawn) - len(missed)
    print(f"\n{title}: {found} of {len(drawn)} found ({found / len(drawn):.1%})\n")
    print("| Where | Pointers | Drawn | Found |\n|---|---|---|---|")
    counts = [Counter(one.home for one in some) for some in (pointers, drawn, missed)]
    for home, total in counts[0].most_common():
        print(f"| {home} | {total:,} | {counts[1][home]} | {counts[1][home] - counts[2][home]} |")
    kinds = Counter(re.sub(r"\.\d+$", "", one.name) for one in missed)
    print(
        "\nMost missed:", ", ".join(f"{name} ({n})" for name, n in kinds.most_common(30)) or "none"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("snapshot", type=Path)
    parser.add_argument("--kernel", type=Path)
    parser.add_argument("--debug", type=Path)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    debug, kernel = None, args.kernel or fetch_kernel("6.1-cloud")
    if args.debug:
        from debug_types import DebugTypes

        debug = DebugTypes(args.debug)
    with (
        tempfile.TemporaryDirectory() as folder,
        trial_of(PACKS, kernel, args.snapshot, Path(folder), debug=debug) as trial,
    ):
        # Without the types of variables, most null pointers cannot be told from other zeros.
        for title, null in [("Pointers to functions", False), ("Null pointers", True)][
            : 1 + bool(debug)
        ]:
            pointers = [one for one in trial.pointers if one.is_null == null]
            drawn = random.Random(args.seed).sample(pointers, args.count)
            report(title, pointers, drawn, trial.missed(drawn))
    print(f"\n{trial.scans} scans; {len(trial.noise)} findings with nothing redirected")


if __name__ == "__main__":
    main()

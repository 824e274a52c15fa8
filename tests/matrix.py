"""Tries the supported kernels, and writes the table of them in the docs: matrix.py [KERNEL]...

With names such as 6.12-cloud, the other rows stay as they are. The exit status is 1 if a kernel
has a fault, and its row then says so.
"""

import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("support")))

from golden import markdown_table, with_parts
from harness import ROOT
from kernel_trial import MATRIX, Setting, Trial, try_kernel

PAGE = ROOT / "docs/reference/supported-kernels.md"
HEADINGS = ["Kernel", "Release", "CPU", "Boot options", "Modules", "Checks clean", "Skipped"]
HEADINGS += ["Text unchecked", "Drills found", "Faults"]


def row(setting: Setting, trial: Trial) -> list[str]:
    return [
        setting.kernel,
        trial.release,
        setting.cpu,
        f"`{setting.options}`" if setting.options else "default",
        str(trial.modules),
        str(len(trial.named("unchanged"))),
        ", ".join(f"`{name}`" for name in trial.named("skipped")) or "none",
        f"{trial.unchecked:.4%}",
        f"{sum(trial.drills)} of {len(trial.drills)}",
        str(len(trial.faults()) or "none"),
    ]


def record(new: list[str]) -> None:
    text = PAGE.read_text(encoding="utf-8")
    old = (line.split(" | ") for line in re.findall(r"^\| (.*) \|$", text, re.MULTILINE))
    rows = {cells[0]: cells for cells in (*old, new)}
    table = markdown_table(HEADINGS, [rows[x.kernel] for x in MATRIX if x.kernel in rows])
    PAGE.write_text(with_parts(text, {"matrix": table}), encoding="utf-8")


def main(names: list[str]) -> int:
    known = [setting.kernel for setting in MATRIX]
    if unknown := [name for name in names if name not in known]:
        print(f"error: the matrix has no {unknown[0]}", file=sys.stderr)
        print(f"help: Choose from {', '.join(known)}.", file=sys.stderr)
        return 2
    status = 0
    for setting in (x for x in MATRIX if x.kernel in (names or known)):
        print(f"Trying {setting.kernel} on {setting.cpu} {setting.options}", flush=True)
        with tempfile.TemporaryDirectory(prefix="rimm-matrix-") as folder:
            trial = try_kernel(setting, Path(folder))
        record(row(setting, trial))
        for fault in trial.faults():
            print(f"  {fault}", flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

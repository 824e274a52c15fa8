"""Boots a stock kernel in the lab, and shows four drills being detected from SMM.

`./dev demo` runs this. It exits 0 only if every scan says what it should.
"""

import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.rule import Rule

from rimm_cli.output import out
from rimm_cli.views.scan import show_scan
from rimmkit import ScanReport

RIMM = Path(sys.executable).with_name("rimm")
PACK = Path(__file__).with_name("demo.rimm")
# An emulator takes milliseconds to enter and leave SMM, so it is quicker with a few long Bins.
LONG_BINS = ("--budget-us", "25000")


@dataclass(frozen=True)
class Drill:
    """A change that the guest never runs into, and the Check that must see it."""

    title: str
    kind: str
    arguments: tuple[str, ...]
    check: str


DRILLS = (
    Drill("a byte of kernel code", "memory", ("@__x64_sys_acct + 20", "--xor", "1"), "code"),
    Drill(
        "a system call table slot",
        "memory",
        ("@sys_call_table + 8 * 163", "--value", "@__x64_sys_getpid", "--width", "8"),
        "system_calls",
    ),
    Drill("an IDT gate", "memory", ("@idt_table + 16 * 19", "--xor", "0x10"), "gates"),
    Drill(
        "SMEP on the second CPU", "register", ("cr4", "--clear", "bit(20)", "--cpu", "1"), "smep"
    ),
)


class DemoError(Exception):
    """Something did not go as it must."""


def rimm(*arguments: str | Path, status: int = 0) -> str:
    words = [str(argument) for argument in arguments]
    out.print(
        f"$ rimm {shlex.join(w for w in words if w != '--json')}", style="dim", soft_wrap=True
    )
    done = subprocess.run([RIMM, *words], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != status:
        raise DemoError(f"it exited {done.returncode}, not {status}\n{done.stdout}")
    return done.stdout


def scan(arguments: Sequence[str | Path], changed: str = "") -> ScanReport:
    """Scan, and insist that everything was verified and that only `changed` changed."""
    answer = rimm("scan", *arguments, "--strict", "--json", status=1 if changed else 0)
    report = ScanReport.model_validate_json(answer)
    show_scan(report)
    others = {check.name: check.status for check in report.checks if check.status != "unchanged"}
    if others != ({changed: "changed"} if changed else {}) or report.alerts:
        alerts = [alert.message for alert in report.alerts]
        raise DemoError(f"the scan said {others}, with alerts {alerts}")
    return report


def run_drills(node: Path, kernel: Path, folder: Path, *options: str) -> list[ScanReport]:
    """Scan clean, detect each drill, and scan clean again. Returns the scans that detected."""
    bundle = folder / "demo.bundle"
    arguments: list[str | Path] = [bundle, "--node", node, *options]
    rimm("compile", PACK, "--kernel", kernel, "-o", bundle)
    out.print(Rule("A healthy kernel"))
    scan(arguments)
    detections = []
    for drill in DRILLS:
        out.print(Rule(f"Drill: {drill.title}"))
        rimm("drill", drill.kind, node, *drill.arguments)
        try:
            detections.append(scan(arguments, drill.check))
        finally:
            rimm("drill", "undo", node)
    out.print(Rule("All undone"))
    scan(arguments)
    rimm("lab", "exec", node, "--", "true")
    return detections


def main(kernel: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="rimm-") as name:
        folder = Path(name)
        node = folder / "node"
        out.print(Rule("Booting"))
        try:
            rimm("lab", "up", node, "--kernel", kernel)
            run_drills(node, kernel, folder, *LONG_BINS)
        except DemoError as error:
            sys.exit(f"The demo failed: {error}")
        except KeyboardInterrupt:
            sys.exit(130)
        finally:
            subprocess.run([RIMM, "lab", "down", node], capture_output=True, check=False)
    out.print(
        "\nAll four drills were detected from SMM, and the kernel is clean again.",
        style="bold green",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

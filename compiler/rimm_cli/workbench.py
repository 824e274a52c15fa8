"""Gives the registry a way to run a pack's tests, which takes `rimmd` and the lab."""

import tempfile
from pathlib import Path

from rimm_compiler.bundle import Bundle
from rimm_registry.checking import Workbench


def workbench(kernels: list[Path] | None = None, plugins: list[Path] | None = None) -> Workbench:
    def failures(bundle: Bundle, kernel: Path) -> list[str]:
        from rimm_cli.testing import Venue, run_tests
        from rimm_lab.machine import Machine

        with tempfile.NamedTemporaryFile(suffix=".bundle") as file:
            file.write(bundle.to_bytes())
            file.flush()
            report = run_tests(Path(file.name), Venue(Machine(kernel), plugins=plugins or ()), ())
        tests = report["tests"]
        counted = [t for t in tests if t["status"] != "skipped"] or tests
        return [
            f"{t['name']}: {t['status']}: {t['reason']}" for t in counted if t["status"] != "passed"
        ]

    return Workbench(failures, kernels or (), plugins or ())

"""Gives the registry a way to run a pack's tests, which takes `rimmd` and the lab."""

import tempfile
from pathlib import Path

from rimm_compiler.bundle import Bundle
from rimm_registry.checking import Workbench
from rimmkit.basics import Kernel, Kernels, Listener, Paths
from rimmkit.kernels import kernels_of, machine_of
from rimmkit.locked import plugin_folders


def workbench(
    kernels: Kernels, plugins: Paths, listener: Listener, allow_run: bool = False
) -> Workbench:
    folders = plugin_folders(plugins)

    def failures(bundle: Bundle, kernel: Kernel) -> list[str]:
        from rimmkit.testing import Place, run_tests  # Most calls run no test.

        with tempfile.NamedTemporaryFile(suffix=".bundle") as file:
            file.write(bundle.to_bytes())
            file.flush()
            place = Place(machine_of(kernel), plugins=folders, allow_run=allow_run)
            tests = run_tests(Path(file.name), place, listener.progress).tests
        # A test that was not allowed to run has not passed, however many others have.
        counted = [
            t for t in tests if t.status != "skipped" or t.reason == place.no_scenes
        ] or tests
        return [f"{t.name}: {t.status}: {t.reason}" for t in counted if t.status != "passed"]

    return Workbench(failures, kernels_of(kernels, listener), folders)

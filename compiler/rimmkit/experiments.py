"""`bench` and `impact`: what measuring costs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from rimm_compiler.pack import linux_pack_names
from rimm_dsl.errors import RimmError
from rimm_firmware import build_hosted
from rimm_lab.bench import experiment as bench_experiment
from rimm_lab.bench.figures import BenchFigures
from rimm_lab.impact import experiment as impact_experiment
from rimm_lab.impact.figures import ImpactFigures, plan
from rimm_lab.machine import Machine
from rimm_lab.rimmd import require_valid
from rimm_lab.snapshots import cached_snapshot
from rimmkit.basics import (
    DEFAULT_KERNEL,
    SILENT,
    KernelLike,
    Listener,
    Paths,
    StrPath,
    path_of,
    words_of,
)
from rimmkit.compiling import Packs, bundle_for
from rimmkit.kernels import kernels_of, machine_of
from rimmkit.locked import plugin_folders


def _made(folder: StrPath | None) -> Path | None:
    """Made before the experiment, so that a bad path does not waste it."""
    if folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
    return path_of(folder)


def bench(
    kernel: KernelLike | None = None,
    *,
    node: StrPath | None = None,
    snapshot: StrPath | None = None,
    packs: Packs = (),
    plugins: Paths = None,
    without: str | Iterable[str] = (),
    budget_us: int | None = None,
    rounds: int | None = None,
    entry_us: float | None = None,
    exit_us: float | None = None,
    plots: StrPath | None = None,
    listener: Listener = SILENT,
) -> BenchFigures:
    """Measure what Bins cost: on a node, or else on a snapshot with the hosted Inspector."""
    without = words_of(without)
    if node and (snapshot or without):
        raise RimmError("--snapshot and --without are for the hosted Inspector", "Drop --node.")
    if (node or snapshot) and not kernel:
        raise RimmError("the benchmark must know which kernel that is", "Add --kernel IMAGE.")
    numbers = {"budget_us": budget_us, "rounds": rounds, "entry_us": entry_us, "exit_us": exit_us}
    require_valid("bench", **numbers)
    folder, folders, progress = _made(plots), plugin_folders(plugins), listener.progress
    (chosen,) = kernels_of(kernel or DEFAULT_KERNEL, listener)
    packs = packs or linux_pack_names()
    bundle = bundle_for(bench_experiment.PACK, chosen, folders, listener=listener)
    workload = bundle_for(packs, chosen, folders, listener=listener)
    place: dict[str, object] = {"node": node}
    if not node:
        snapshot = snapshot or cached_snapshot(machine_of(chosen), [], None, progress)
        place = {"snapshot": snapshot, "hosted": build_hosted(folders), "without": without}
    figures = bench_experiment.measure(bundle, workload, progress, **place, **numbers)
    if folder:
        from rimm_lab.bench.plots import write_plots  # matplotlib is slow to import.

        write_plots(figures, folder)
    return figures


def impact(
    kernel: KernelLike | None = None,
    *,
    durations_us: Sequence[int] | None = None,
    rates: Sequence[float] | None = None,
    slices: int = 20,
    seconds: float = 1,
    rounds: int = 3,
    cpus: int = Machine.cpus,
    plots: StrPath | None = None,
    listener: Listener = SILENT,
) -> ImpactFigures:
    """Hold a lab guest in SMM for each duration at each rate, and measure what it loses."""
    sweep, slicing = plan(durations_us or (5000, 25_000, 100_000), rates or (2, 5), slices)
    folder, progress = _made(plots), listener.progress
    (chosen,) = kernels_of(kernel or DEFAULT_KERNEL, listener)
    machine = replace(machine_of(chosen), cpus=cpus)
    figures = impact_experiment.measure(machine, sweep, slicing, seconds, rounds, progress)
    if folder:
        from rimm_lab.impact.plots import write_plot

        write_plot(figures, folder)
    return figures

"""`test`: finds or makes what a pack's tests run on, and runs them there."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rimm_compiler import plan
from rimm_compiler.bundle import Bundle
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.pack import Pack
from rimm_compiler.paths import require_replaceable, write_atomically
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware import build_hosted
from rimm_lab.machine import Machine
from rimm_lab.nodes import machine_json, temporary_node
from rimm_lab.rimmd import Progress, ask_rimmd
from rimm_lab.scenes import Scene, SceneError
from rimm_lab.snapshots import cached_snapshot
from rimmkit.basics import (
    SILENT,
    Kernel,
    Kernels,
    Listener,
    Paths,
    Settings,
    StrPath,
    path_of,
    paths_of,
    words_of,
)
from rimmkit.compiling import Packs, bundle_for, bundles_for, by_listed_kernel
from rimmkit.junit import MAGIC, junit_xml
from rimmkit.kernels import kernels_of
from rimmkit.locked import plugin_folders
from rimmkit.staging import joined, parted, with_tests
from rimmkit.testing_report import DrilledCheck, KernelTests, Tested


@dataclass(frozen=True)
class Place:
    """Where tests run. With nothing chosen, on a cached snapshot of `machine`."""

    machine: Machine | None
    snapshot: Path | None = None
    node: Path | None = None
    live: bool = False
    firmware: Path | None = None
    plugins: Sequence[Path] = ()
    allow_run: bool = False
    """Whether the user lets a pack's commands run in the guest."""

    @property
    def no_scenes(self) -> str:
        """Why no test can be given a file or a command here, if none can."""
        if self.snapshot:
            return "it runs commands, and nothing runs in a snapshot: leave out --snapshot"
        return "" if self.allow_run else "it runs commands in the lab's guest: add --allow-run"

    def bootable(self) -> Machine:
        if not self.machine:
            cure = "Add --kernel IMAGE, --snapshot FILE or --node DIR."
            raise RimmError("the tests need a kernel to run on", cure)
        return self.machine


def _given_modules(tests: Iterable[plan.Test]) -> list[str]:
    return sorted({given.module for test in tests for given in test.given if given.module})


@contextmanager
def _guest(place: Place, progress: Progress) -> Iterator[Path | None]:
    """The node to test on, unless that is done on snapshots."""
    if place.live and not place.node:
        description = machine_json(place.bootable(), place.firmware, place.plugins, progress)
        progress(f"Booting {place.bootable().kernel}")
        with temporary_node(description) as node:
            yield node
    else:
        yield place.node


@contextmanager
def _prepared(
    place: Place, node: Path | None, modules: Sequence[str], scene: Scene | None, progress: Progress
) -> Iterator[dict[str, object]]:
    """The options that tell `rimmd test` where to run."""
    if not node:
        snapshot = place.snapshot or cached_snapshot(
            place.bootable(), modules, place.firmware, progress, scene
        )
        yield {"snapshot": snapshot, "hosted": build_hosted(place.plugins)}
    elif not scene:
        yield {"node": node, "disposable": not place.node}
    else:
        with scene.played(node, progress):
            yield {"node": node}


def run_tests(
    bundle: Path,
    place: Place,
    progress: Progress,
    only: Sequence[str] = (),
    site: StrPath | None = None,
) -> KernelTests:
    whole = Bundle.read(bundle)
    rest, stages = parted(whole, only, bool(place.node or place.live), place.no_scenes)

    def run(tests: list[plan.Test], scene: Scene | None, names: Sequence[str]) -> KernelTests:
        modules = [] if scene else _given_modules(x for x in tests if not x.has_scene)
        with (
            _prepared(place, node, modules, scene, progress) as options,
            with_tests(bundle, whole, tests) as part,
        ):
            answer = ask_rimmd("test", part, only=names, site=site, progress=progress, **options)
        return KernelTests.model_validate(answer.document)

    with _guest(place, progress) as node:
        tested = run(rest, None, only)
        for stage in stages:
            if node and not place.node and any(x.status != "skipped" for x in tested.tests):
                ask_rimmd("lab reset", node)
            try:
                names = stage.chosen(whole.typed_plan, only)
                tested = joined(tested, run(stage.as_set(), stage.scene, names))
            except SceneError as error:
                tested.tests.extend(stage.failed(str(error)))
    if node:
        tested.drills.extend(_misfits(bundle, only))
    return tested


def _misfits(bundle: Path, only: Sequence[str]) -> Iterator[DrilledCheck]:
    """The Checks that do not fit the kernel. On a snapshot, their drills report them."""
    for check in Bundle.read(bundle).typed_plan.checks:
        if check.error and not check.imported and (not only or check.name in only):
            yield DrilledCheck(
                pack=check.pack, name=check.name, status="error", reason=check.error, attempts=[]
            )


def _runnable(bundle: Path) -> set[tuple[str, str]]:
    checks = Bundle.read(bundle).typed_plan.checks
    return {(x.pack, x.name) for x in checks if x.steps and not x.imported}


def _require_writable(report: Path) -> None:
    if not report.absolute().parent.is_dir():
        cure = "Make it, or choose another place."
        raise RimmError(f"there is no folder for {report}", cure, ErrorKind.NOT_FOUND)
    require_replaceable(report, MAGIC, "a JUnit report")


def test(
    packs: Packs,
    kernels: Kernels = None,
    *,
    snapshots: Paths = None,
    nodes: Paths = None,
    live: bool = False,
    allow_run: bool = False,
    only: str | Iterable[str] = (),
    junit: StrPath | None = None,
    plugins: Paths = None,
    settings: Settings = None,
    site: StrPath | None = None,
    cpu: str | None = None,
    cpus: int = Machine.cpus,
    append: str = "",
    dom0: StrPath | None = None,
    firmware: StrPath | None = None,
    listener: Listener = SILENT,
) -> Tested:
    """Run the `test` blocks of packs on each kernel, or else on those that the packs list.

    They run on `snapshots` or `nodes`, one for each kernel; or with `live` on a node that is booted
    for them; or else on a snapshot that is taken once and cached. A test that is given a file or a
    command is skipped, unless `allow_run` lets those into the lab's guest.
    """
    snapshots, nodes, parts = paths_of(snapshots), paths_of(nodes), words_of(only)
    if snapshots and (live or nodes):
        raise RimmError("a snapshot is not live", "Give --snapshot, or else --live or --node.")
    if junit:
        _require_writable(Path(junit))
    chosen, folders = kernels_of(kernels, listener), plugin_folders(plugins)
    packs = packs if isinstance(packs, Pack | str | Path) else list(packs)
    if listed := {} if chosen or snapshots or nodes else by_listed_kernel(packs):
        chosen = [Kernel(fetch_kernel(name, listener.progress)) for name in listed]
        pairs = zip(listed.values(), chosen, strict=True)
        bundles = [
            bundle_for(some, kernel, folders, settings, listener, site) for some, kernel in pairs
        ]
    else:
        bundles = bundles_for(packs, chosen, folders, settings, listener, site)
    if (given := snapshots or nodes) and len(given) != len(bundles):
        flag = "--snapshot" if snapshots else "--node"
        cause = f"there are {len(bundles)} kernels and {len(given)} {flag} options"
        raise RimmError(cause, f"Give one {flag} for each --kernel, in the same order.")
    machines = [
        Machine(Path(k.image), path_of(k.modules), cpu, cpus, append=append, dom0=path_of(dom0))
        for k in chosen
    ]
    tested = Tested([])
    for n, bundle in enumerate(bundles):
        snapshot, node = (each[n] if each else None for each in (snapshots, nodes))
        machine = machines[n] if machines else None
        place = Place(machine, snapshot, node, live, path_of(firmware), folders, allow_run)
        tested.kernels.append(report := run_tests(bundle, place, listener.progress, parts, site))
        tested.covered.update(_runnable(bundle) - {(x.pack, x.name) for x in report.uncovered})
    if junit:
        write_atomically(Path(junit), junit_xml(tested))
    return tested

"""Makes, tests and lists primitives."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from rimm_compiler.pack.sources import find_sources
from rimm_compiler.plugins import Catalog, Plugin, load_catalog, load_plugin
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware.plugin_testing.stages import Outcome, run_stages
from rimm_firmware.plugins.reference import describe, reference_page
from rimm_firmware.plugins.scaffold import scaffold
from rimm_lab.rimmd import silent
from rimmkit.basics import (
    DEFAULT_KERNEL,
    SILENT,
    KernelLike,
    Listener,
    Paths,
    StrPath,
    path_of,
)
from rimmkit.kernels import kernels_of, machine_of
from rimmkit.locked import plugin_folder, plugin_folders

__all__ = ["Outcome", "describe", "reference_page"]


@dataclass(frozen=True)
class PluginTested:
    plugin: str
    tests: list[Outcome]

    @property
    def passed(self) -> bool:
        return all(outcome.status != "failed" for outcome in self.tests)

    def to_json(self) -> dict[str, object]:
        tests = [asdict(outcome) for outcome in self.tests]
        return {"plugin": self.plugin, "passed": self.passed, "tests": tests}


def new(
    folder: StrPath,
    *,
    namespace: str | None = None,
    name: str | None = None,
    copy: StrPath | None = None,
) -> Plugin:
    """Write a primitive that works, with its tests and a pack.

    With `copy`, the folder or name of another plugin, it is that plugin under the new name.
    """
    original = load_plugin(plugin_folder(copy)) if copy else None
    return scaffold(Path(folder), namespace, name, original)


def catalog(plugins: Paths = None) -> Catalog:
    """The built-in primitives, and `plugins`."""
    return load_catalog(plugin_folders(plugins))


def test(
    folder: StrPath,
    *,
    seconds: int = 3,
    kernel: KernelLike | None = None,
    snapshot: StrPath | None = None,
    live: bool = False,
    allow_run: bool = False,
    each: Callable[[Outcome], None] = silent,
    listener: Listener = SILENT,
) -> PluginTested:
    """Test a plugin's C, with `seconds` of fuzzing. `each` hears every outcome as it comes.

    With a kernel, a snapshot or `live`, the tests of its pack run too, if all else has passed.
    """
    plugin = load_plugin(plugin_folder(folder))
    stages = [_compile_step(plugin), run_stages(plugin, seconds)]
    if live or kernel or snapshot:
        stages.append(_pack_tests(plugin, kernel, snapshot, live, allow_run, listener))
    tested = PluginTested(plugin.identity, [])
    for stage in stages:
        for outcome in stage if tested.passed else ():
            tested.tests.append(outcome)
            each(outcome)
    return tested


def _compile_step(plugin: Plugin) -> Iterator[Outcome]:
    if plugin.compile_step:
        from rimm_compiler.lowering.compile_steps import try_loading  # Most have no step.

        try:
            try_loading(plugin)
        except RimmError as error:
            yield Outcome("step", plugin.compile_step.name, "failed", str(error))
        else:
            yield Outcome("step", plugin.compile_step.name, "passed", "it loads")


def _pack_tests(
    plugin: Plugin,
    kernel: KernelLike | None,
    snapshot: StrPath | None,
    live: bool,
    allow_run: bool,
    listener: Listener,
) -> Iterator[Outcome]:
    # Only this stage needs the whole compiler, and the lab.
    from rimmkit.compiling import bundle_for
    from rimmkit.testing import Place, run_tests

    folder = plugin.folder / "pack"
    sources = find_sources(folder).complete() if folder.is_dir() else []
    packs = [folder] if (folder / "pack.toml").exists() else sources
    if not packs:
        cure = "Put a .rimm file with a `test` there."
        raise RimmError(f"there is no pack in {folder}", cure, ErrorKind.NOT_FOUND)
    if snapshot and (live or not kernel):
        raise RimmError("--snapshot goes with its --kernel, and not with --live")
    (chosen,) = kernels_of(kernel or DEFAULT_KERNEL, listener)
    bundle = bundle_for(packs, chosen, plugin.folder, listener=listener)
    place = Place(
        machine_of(chosen),
        path_of(snapshot),
        live=live,
        plugins=[plugin.folder],
        allow_run=allow_run,
    )
    tests = run_tests(bundle, place, listener.progress).tests
    stage = "live" if live else "pack"
    for ran in tests:
        yield Outcome(
            stage, ran.name, "failed" if ran.status == "error" else ran.status, ran.reason
        )
    if all(ran.status == "skipped" for ran in tests):
        yield Outcome(stage, "the pack", "failed", "no `test` block ran")

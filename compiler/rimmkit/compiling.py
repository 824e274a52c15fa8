"""`check` and `compile`, and the Bundles that other calls run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rimm_compiler.api import find_pack
from rimm_compiler.bundle import Bundle, is_bundle
from rimm_compiler.matrix import Matrix, build_matrix
from rimm_compiler.pack import Pack
from rimm_compiler.paths import cache_dir, drop_stale, write_atomically
from rimm_compiler.plugins import load_catalog
from rimm_dsl.diagnostics import Diagnostic
from rimm_dsl.errors import RimmError
from rimmkit.basics import (
    SILENT,
    KernelLike,
    Kernels,
    Listener,
    Paths,
    Settings,
    StrPath,
    path_of,
)
from rimmkit.kernels import kernels_of
from rimmkit.locked import plugin_folders, refuse_withdrawn, require_usable, resolver
from rimmkit.site_file import read_site
from rimmkit.workspace import members

Packs = Pack | StrPath | Iterable[Pack | StrPath]

_KEEP_BUNDLES_S = 86_400


@dataclass(frozen=True)
class Compiled:
    matrix: Matrix
    """Each Check's fate on each kernel, and the Bundles."""
    written: Sequence[Path] | None = None
    """The files that `compile` wrote."""

    @property
    def ok(self) -> bool:
        return self.matrix.ok

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return self.matrix.diagnostics

    def exit_status(self, strict: bool = False) -> int:
        return int(not self.ok or (strict and bool(self.diagnostics)))

    def to_json(self) -> dict[str, object]:
        written = {} if self.written is None else {"bundles": list(map(str, self.written))}
        return {
            "ok": self.ok,
            "diagnostics": [diagnostic.to_json() for diagnostic in self.diagnostics],
            "kernels": self.matrix.kernels,
            "checks": [
                {"pack": pack, "name": name, "kernels": [vars(cell) for cell in row]}
                for (pack, name), row in self.matrix.rows.items()
            ],
            **written,
        }


def _listed(packs: Packs) -> list[Pack | StrPath]:
    """A folder of packs stands for them all."""
    found: list[Pack | StrPath] = []
    for pack in [packs] if isinstance(packs, Pack | str | Path) else packs:
        found += [pack] if isinstance(pack, Pack) else members(Path(pack)) or [pack]
    return found


def by_listed_kernel(packs: Packs) -> dict[str, list[Pack | StrPath]]:
    """For each kernel that their manifests list, the packs that list it or list none."""
    listed = _listed(packs)
    if any(not isinstance(pack, Pack) and is_bundle(Path(pack)) for pack in listed):
        return {}
    manifests = [find_pack(pack, resolver()).manifest for pack in listed]
    lists = [manifest.pack.kernels if manifest else [] for manifest in manifests]
    return {
        kernel: [pack for pack, own in zip(listed, lists, strict=True) if kernel in own or not own]
        for kernels in lists
        for kernel in kernels
    }


def check(
    packs: Packs,
    kernels: Kernels = None,
    *,
    plugins: Paths = None,
    settings: Settings = None,
    site: StrPath | None = None,
    listener: Listener = SILENT,
) -> Compiled:
    """Find the mistakes in packs: for each kernel, or with none, those that need no kernel."""
    listed = _listed(packs)
    paths = [pack for pack in listed if not isinstance(pack, Pack)]
    for path in paths:
        if is_bundle(Path(path)):
            raise RimmError(f"{path} is a Bundle, and a pack is needed here", "Give its source.")
    resolve = resolver(paths)
    loaded = [find_pack(pack, resolve) for pack in listed]
    for folder in (pack.path.resolve() for pack in loaded):
        require_usable(folder)
    for note in (note for pack in loaded for note in pack.notes):
        listener.note(note)
    catalog = load_catalog(plugin_folders(plugins))
    targets = [kernel.load() for kernel in kernels_of(kernels, listener)]
    matrix = build_matrix(
        loaded,
        targets,
        catalog=catalog,
        settings=settings,
        resolve=resolve,
        site=read_site(site, listener),
    )
    return Compiled(matrix)


def compile(
    packs: Packs,
    kernels: Kernels,
    output: StrPath | None = None,
    *,
    plugins: Paths = None,
    settings: Settings = None,
    site: StrPath | None = None,
    listener: Listener = SILENT,
) -> Compiled:
    """Write a Bundle for each kernel, unless a pack has a mistake. Several go into a folder.

    A Check that does not fit a kernel is an error, but the Bundle is written if any other does.
    """
    if not (chosen := kernels_of(kernels, listener)):
        raise RimmError("a pack is compiled for a kernel", "Add --kernel IMAGE.")
    result = check(packs, chosen, plugins=plugins, settings=settings, site=site, listener=listener)
    matrix = result.matrix
    is_of_use = matrix.ok or (matrix.is_runnable and matrix.measures_anything)
    return replace(result, written=matrix.write(path_of(output)) if is_of_use else [])


def bundles_for(
    packs: Packs,
    kernels: Kernels,
    plugins: Paths = None,
    settings: Settings = None,
    listener: Listener = SILENT,
    site: StrPath | None = None,
) -> list[Path]:
    """A Bundle file for each kernel, in the cache; or the one pack itself, if it is a Bundle."""
    match listed := _listed(packs):
        case [str() | Path() as only] if is_bundle(Path(only)):
            if settings:
                raise RimmError("a Bundle's parameters are fixed", "Give --set to `rimm compile`.")
            refuse_withdrawn(lambda: _releases_in(Path(only)), Path(only).parent)
            return [Path(only)]
    if not (chosen := kernels_of(kernels, listener)):
        raise RimmError("a pack is compiled for a kernel", "Add --kernel IMAGE, or give a Bundle.")
    result = check(listed, chosen, plugins=plugins, settings=settings, site=site, listener=listener)
    for diagnostic in result.diagnostics:
        listener.diagnostic(diagnostic)
    if not result.matrix.is_runnable:
        first = next(x for x in result.diagnostics if x.severity == "error")
        cure = "Mend the pack. `rimm check` shows each of its mistakes."
        raise RimmError(f"the pack does not compile: {first.span!r}: {first.message}", cure)
    return [_keep(bundle) for bundle in result.matrix.bundles]


def bundle_for(
    packs: Packs,
    kernel: KernelLike | None,
    plugins: Paths = None,
    settings: Settings = None,
    listener: Listener = SILENT,
    site: StrPath | None = None,
) -> Path:
    """`bundles_for` one kernel."""
    return bundles_for(packs, kernel, plugins, settings, listener, site)[0]


def _releases_in(bundle: Path) -> list[tuple[str, str]]:
    return [(pack["name"], pack["version"]) for pack in Bundle.read(bundle).plan.get("packs", ())]


def _keep(bundle: Bundle) -> Path:
    """Store it under its digest, and drop those that nothing has asked for lately."""
    folder, content = cache_dir("bundles"), bundle.to_bytes()
    path = folder / f"{content[-16:].hex()}.bundle"
    write_atomically(path, content)
    drop_stale(folder.iterdir(), _KEEP_BUNDLES_S)
    return path

"""From the PACK arguments and kernel options of a verb to Bundles, printing diagnostics."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.text import Text

from rimm_cli.output import err, notify
from rimm_compiler.api import find_pack
from rimm_compiler.bundle import Bundle, is_bundle
from rimm_compiler.loading import load_target
from rimm_compiler.matrix import Matrix, build_matrix
from rimm_compiler.pack import Pack, Resolver, shipped_pack
from rimm_compiler.paths import cache_dir, write_atomically
from rimm_compiler.plugins import load_catalog
from rimm_dsl.diagnostics import Diagnostic
from rimm_dsl.errors import RimmError

_STYLES = {"error": "bold red", "warning": "bold yellow", "strong": "bold", "margin": "bold blue"}
_KEEP_BUNDLES_S = 86_400


@dataclass(frozen=True)
class KernelChoice:
    image: Path
    symbols: Path | None = None
    modules: Path | None = None


def kernel_choices(
    kernels: Sequence[Path] | None, symbols: Sequence[Path] | None, modules: Sequence[Path] | None
) -> list[KernelChoice]:
    """Pair each `--kernel` with the `--symbols` and `--modules` in the same position."""
    kernels = kernels or []
    for flag, given in (("--symbols", symbols), ("--modules", modules)):
        if given and len(given) != len(kernels):
            cause = f"there are {len(kernels)} --kernel and {len(given)} {flag} options"
            raise RimmError(cause, f"Give one {flag} for each --kernel, in the same order.")
    return [
        KernelChoice(image, symbols[n] if symbols else None, modules[n] if modules else None)
        for n, image in enumerate(kernels)
    ]


def resolver(packs: Iterable[str] = ()) -> Resolver:
    """Finds a name among the locked packs, near the PACK paths or here, and else the shipped."""
    paths = [Path(pack) for pack in packs if Path(pack).exists()]
    starts = [*(path if path.is_dir() else path.parent for path in paths), Path.cwd()]

    def resolve(name: str) -> Pack | None:
        from rimm_registry.installed import locked_pack

        for start in starts:
            if locked := locked_pack(name, start.resolve()):
                return Pack.from_files(locked.folder, locked.files)
        return shipped_pack(name)

    return resolve


def parse_settings(settings: Iterable[str] | None) -> dict[str, str]:
    parsed = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise RimmError(f"--set {setting} gives no value", "Write --set NAME=VALUE.")
        parsed[name.strip()] = value
    return parsed


def print_diagnostics(diagnostics: Iterable[Diagnostic], console: Console = err) -> None:
    for diagnostic in diagnostics:
        pieces = ((text, _STYLES.get(role, "")) for text, role in diagnostic.pieces())
        console.print(Text.assemble(*pieces), soft_wrap=True)


def compile_matrix(
    packs: Sequence[str],
    kernels: Sequence[KernelChoice],
    plugins: Iterable[Path] | None = None,
    settings: Iterable[str] | None = None,
) -> Matrix:
    """Compile for each kernel, or check without one. Nothing is printed."""
    resolve = resolver(packs)
    for pack in packs:
        if is_bundle(Path(pack)):
            raise RimmError(f"{pack} is a Bundle, and a pack is needed here", "Give its source.")
    loaded = [find_pack(pack, resolve) for pack in packs]
    for note in (note for pack in loaded for note in pack.notes):
        notify(note)
    catalog, values = load_catalog(plugins or ()), parse_settings(settings)
    targets = [load_target(kernel.image, kernel.symbols, kernel.modules) for kernel in kernels]
    return build_matrix(loaded, targets, catalog=catalog, settings=values, resolve=resolve)


def bundles_for(
    packs: Sequence[str],
    kernels: Sequence[KernelChoice],
    plugins: Iterable[Path] | None = None,
    settings: Iterable[str] | None = None,
) -> list[Path]:
    """A Bundle file for each kernel, in the cache; or the one PACK itself, if it is a Bundle."""
    if len(packs) == 1 and is_bundle(Path(packs[0])):
        if settings:
            raise RimmError("a Bundle's parameters are fixed", "Give --set to `rimm compile`.")
        return [Path(packs[0])]
    if not kernels:
        raise RimmError("a pack is compiled for a kernel", "Add --kernel IMAGE, or give a Bundle.")
    matrix = compile_matrix(packs, kernels, plugins, settings)
    print_diagnostics(matrix.diagnostics)
    if not matrix.ok:
        first = next(x for x in matrix.diagnostics if x.severity == "error")
        raise RimmError(f"the pack does not compile: {first.span!r}: {first.message}")
    return [_keep(bundle) for bundle in matrix.bundles]


def bundle_for(
    packs: Sequence[str],
    kernel: Path | None,
    symbols: Path | None = None,
    modules: Path | None = None,
    plugins: Iterable[Path] | None = None,
    settings: Iterable[str] | None = None,
) -> Path:
    """`bundles_for` one kernel."""
    kernels = [KernelChoice(kernel, symbols, modules)] if kernel else []
    return bundles_for(packs, kernels, plugins, settings)[0]


def _keep(bundle: Bundle) -> Path:
    """Store it under its digest, and drop those that nothing has asked for lately."""
    folder, content = cache_dir("bundles"), bundle.to_bytes()
    path = folder / f"{content[-16:].hex()}.bundle"
    write_atomically(path, content)
    for old in folder.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > _KEEP_BUNDLES_S:
                old.unlink()
    return path

"""The Python API: parse, load a Target, compile."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from rimm_compiler.bundle import Bundle
from rimm_compiler.driver import Compilation, build
from rimm_compiler.loading import load_target
from rimm_compiler.pack import Pack, Resolver, load_pack, shipped_pack, shipped_pack_names
from rimm_compiler.plugins import load_catalog
from rimm_compiler.target import Target
from rimm_dsl import syntax
from rimm_dsl.diagnostics import CompileError, Diagnostic, did_you_mean
from rimm_dsl.errors import ErrorKind, RimmError

__all__ = [
    "Bundle",
    "Compilation",
    "CompileError",
    "Diagnostic",
    "Pack",
    "RimmError",
    "Target",
    "check",
    "compile",
    "find_pack",
    "load_target",
    "parse",
]

PackLike = Pack | Path | str


def parse(text: str, name: str = "checks.rimm") -> syntax.File:
    """The syntax tree of one file. Raises `CompileError` if it does not parse."""
    pack = Pack.from_text(text, name)
    if pack.diagnostics:
        raise CompileError(pack.diagnostics)
    return next(iter(pack.trees.values()))


def find_pack(pack: PackLike, resolve: Resolver = shipped_pack) -> Pack:
    """The pack at a path, or else the one that `resolve` knows by that name."""
    if isinstance(pack, Pack):
        return pack
    path = Path(pack)
    is_pack = path.is_file() or (path / "pack.toml").is_file()
    if not is_pack and isinstance(pack, str) and len(path.parts) == 1:
        if found := resolve(pack):
            return found
        if not path.exists():
            names = shipped_pack_names()
            cure = f"Give a path, `rimm add` it, or use a shipped one: {', '.join(names)}."
            raise RimmError(
                f"no file or pack is called `{pack}`",
                did_you_mean(pack, names, cure),
                ErrorKind.NOT_FOUND,
            )
    return load_pack(path)


def check(
    packs: PackLike | Iterable[PackLike],
    target: Target | None = None,
    *,
    plugins: Iterable[Path | str] = (),
    settings: Mapping[str, object] | None = None,
    resolve: Resolver = shipped_pack,
) -> Compilation:
    """Diagnostics, and with a Target and no errors, the Bundle. Faulty packs raise nothing."""
    listed = [packs] if isinstance(packs, Pack | Path | str) else packs
    loaded = [find_pack(pack, resolve) for pack in listed]
    catalog = load_catalog(map(Path, plugins))
    return build(loaded, target, catalog=catalog, settings=settings, resolve=resolve)


def compile(
    packs: PackLike | Iterable[PackLike],
    target: Target,
    *,
    plugins: Iterable[Path | str] = (),
    settings: Mapping[str, object] | None = None,
    resolve: Resolver = shipped_pack,
) -> Bundle:
    """The Bundle. Raises `CompileError`, with its `diagnostics`, if the packs have errors."""
    result = check(packs, target, plugins=plugins, settings=settings, resolve=resolve)
    if result.bundle is None:
        raise CompileError(result.diagnostics)
    return result.bundle

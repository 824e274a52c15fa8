"""Reads a pack, from the disk or from memory, and parses its files."""

import os
import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from rimm_compiler import inputs
from rimm_compiler.pack.data import read_inside
from rimm_compiler.pack.manifest import MANIFEST, PackManifest, parse_manifest
from rimm_compiler.pack.sources import SUFFIX, find_sources, has_suffix, is_source
from rimm_compiler.paths import shipped
from rimm_dsl import syntax
from rimm_dsl.diagnostics import Diagnostic, SourceError, did_you_mean
from rimm_dsl.errors import ErrorKind, RimmError, kind_of
from rimm_dsl.parser import parse_source
from rimm_dsl.reading import decode, read_limited
from rimm_dsl.source import Source


@dataclass
class Pack:
    """`path` is the folder, or the lone file. With `only`, the other files just lend names."""

    name: str
    version: str
    path: Path
    is_lone: bool = False
    only: str | None = None
    manifest: PackManifest | None = None
    manifest_source: Source | None = None
    trees: dict[str, syntax.File] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    # What lies in the folder and adds no Check, though it may seem to.
    notes: list[str] = field(default_factory=list)
    # The files that came with it in memory, and are not source.
    _data: dict[str, bytes] = field(default_factory=dict, repr=False)

    @classmethod
    def from_files(cls, folder: Path, files: Mapping[str, bytes | str]) -> "Pack":
        """From contents by relative POSIX path. `folder` is not read; diagnostics show it."""
        pack = cls(folder.resolve().name, "0", folder)
        for path in sorted(files):
            if path == MANIFEST or is_source(path):
                pack._add(path, files[path], str(folder / path))
            elif isinstance(content := files[path], bytes):
                pack._data[path] = content
        return pack

    @classmethod
    def from_text(cls, text: bytes | str, path: Path | str = "checks.rimm") -> "Pack":
        """A lone file, which is named after `path` and may import the files beside it."""
        path = Path(path)
        pack = cls(path.stem, "0", path, is_lone=True)
        pack._add(path.name, text, str(path))
        return pack

    def _add(self, path: str, content: bytes | str, shown_as: str) -> None:
        try:
            source = decode(content, shown_as)
        except SourceError as error:
            self.diagnostics.append(error.diagnostic)
            return
        if path == MANIFEST and not self.is_lone:
            self.manifest_source = source
            self.manifest, problems = parse_manifest(source)
            if self.manifest:
                self.name, self.version = self.manifest.pack.name, self.manifest.pack.version
        else:
            parsed = parse_source(source)
            self.trees[path], problems = parsed.tree, parsed.diagnostics
        self.diagnostics += problems

    @property
    def is_empty(self) -> bool:
        """Whether it parses, and has nothing to run or to lend."""
        trees = (tree for path, tree in self.trees.items() if self.only in (None, path))
        return not self.diagnostics and not any(_defines(tree.items) for tree in trees)

    def require_content(self) -> None:
        if self.is_empty:
            raise nothing_in(self.path / (self.only or ""))

    def data(self, reader: str, name: str) -> bytes:
        """The file that the file `reader` calls `name`. It never leaves the folder."""
        path = posixpath.normpath(posixpath.join(posixpath.dirname(reader), name))
        if path in self._data:
            return self._data[path]
        return read_inside(self.path.parent if self.is_lone else self.path, path)

    def neighbour(self, importer: str, name: str) -> "Pack":
        """What `import "name"` in the file `importer` refers to. It never leaves the folder."""
        path = posixpath.normpath(posixpath.join(posixpath.dirname(importer), name))
        is_inside = not path.startswith(("/", "../")) and path.isprintable()
        if not is_inside or not has_suffix(path):
            cause = f"`{name}` is not a {SUFFIX} file inside this folder"
            raise RimmError(cause, "a pack is imported by its name, without quotes")
        if path in self.trees:
            return self
        if self.is_lone and os.path.isfile(beside := self.path.parent / path):  # noqa: PTH113
            return Pack.from_text(read_source(beside), beside)
        raise RimmError(
            f"there is no file `{name}`", did_you_mean(path, self.trees), ErrorKind.NOT_FOUND
        )


Resolver = Callable[[str], Pack | None]


def _defines(items: Iterable[syntax.Item]) -> bool:
    return any(
        _defines(item.items)
        if isinstance(item, syntax.Loop)
        else not isinstance(item, syntax.Import)
        for item in items
    )


def nothing_in(path: Path) -> RimmError:
    cure = "Write a Check in it, or an `export let` for other packs to import."
    return RimmError(f"{path} defines nothing: it has no Check, trigger, test or `let`", cure)


def no_source_in(folder: Path) -> RimmError:
    return RimmError(
        f"{folder} has no {SUFFIX} file", "Write the pack's Checks in one.", ErrorKind.NOT_FOUND
    )


def load_pack(path: Path | str) -> Pack:
    """A pack's folder, one file beside its `pack.toml`, or a lone file."""
    path = Path(path)
    if path.name == MANIFEST:
        path = path.parent
    inputs.note(path, path.parent / MANIFEST)
    if not path.exists():
        raise RimmError(
            f"there is no pack at {path}",
            "Give a pack's folder, or a .rimm file.",
            ErrorKind.NOT_FOUND,
        )
    if path.is_dir():
        pack = _load_folder(path)
    elif is_source(path.name) and (path.parent / MANIFEST).is_file():
        pack = replace(_load_folder(path.parent), only=path.name, notes=[])
    else:
        pack = Pack.from_text(read_source(path), path)
    pack.require_content()
    return pack


def _load_folder(folder: Path) -> Pack:
    if not (folder / MANIFEST).is_file():
        cure = "Name one of its .rimm files, or make a pack with `rimm new`."
        raise RimmError(f"{folder} is not a pack: it has no {MANIFEST}", cure)
    sources = find_sources(folder)
    if not sources.complete():
        raise no_source_in(folder)
    paths = (folder / MANIFEST, *sources.paths)
    pack = Pack.from_files(
        folder, {x.relative_to(folder).as_posix(): read_source(x) for x in paths}
    )
    blank = (path for path, tree in pack.trees.items() if not tree.items and not pack.diagnostics)
    pack.notes = [*sources.notes, *(f"{folder / path} defines nothing" for path in blank)]
    return pack


def read_source(path: Path) -> bytes:
    inputs.note(path)
    try:
        return read_limited(path)
    except OSError as error:
        cause = f"cannot read {path}: {error.strerror}"
        raise RimmError(cause, "Check its permissions.", kind_of(error)) from None


def shipped_pack_names() -> list[str]:
    inputs.note(shipped("examples/packs"))
    return sorted(path.parent.name for path in shipped("examples/packs").glob(f"*/{MANIFEST}"))


def linux_pack_names() -> list[str]:
    return [name for name in shipped_pack_names() if name.startswith("linux-")]


def shipped_pack(name: str) -> Pack | None:
    return load_pack(shipped("examples/packs") / name) if name in shipped_pack_names() else None

"""Reads a pack, from the disk or from memory, and parses its files."""

import os
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from rimm_compiler.pack.manifest import MANIFEST, PackManifest, parse_manifest
from rimm_compiler.paths import shipped
from rimm_dsl import syntax
from rimm_dsl.diagnostics import Diagnostic, SourceError, did_you_mean
from rimm_dsl.errors import RimmError
from rimm_dsl.parser import parse_source
from rimm_dsl.reading import decode, read_limited
from rimm_dsl.source import Source

SUFFIX = ".rimm"
INSTALLED = "rimm_packs"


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

    @classmethod
    def from_files(cls, folder: Path, files: Mapping[str, bytes | str]) -> "Pack":
        """From contents by relative POSIX path. `folder` is not read; diagnostics show it."""
        pack = cls(folder.resolve().name, "0", folder)
        for path in sorted(files):
            if path == MANIFEST or is_source(path):
                pack._add(path, files[path], str(folder / path))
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

    def neighbour(self, importer: str, name: str) -> "Pack":
        """What `import "name"` in the file `importer` refers to. It never leaves the folder."""
        path = posixpath.normpath(posixpath.join(posixpath.dirname(importer), name))
        is_inside = not path.startswith(("/", "../")) and path.isprintable()
        if not is_inside or not path.lower().endswith(SUFFIX):
            cause = f"`{name}` is not a {SUFFIX} file inside this folder"
            raise RimmError(cause, "a pack is imported by its name, without quotes")
        if path in self.trees:
            return self
        if self.is_lone and os.path.isfile(beside := self.path.parent / path):  # noqa: PTH113
            return Pack.from_text(read_limited(beside), beside)
        raise RimmError(f"there is no file `{name}`", did_you_mean(path, self.trees))


Resolver = Callable[[str], Pack | None]


def is_source(path: str) -> bool:
    hidden = any(part.startswith(".") or part == INSTALLED for part in path.split("/"))
    return path.lower().endswith(SUFFIX) and not hidden


def source_paths(folder: Path, nested: bool = False) -> list[Path]:
    """The `.rimm` files of the pack in `folder`, and with `nested` those of packs inside it."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if is_source(f"{name}/x{SUFFIX}")
            and (nested or not Path(parent, name, MANIFEST).exists())
        ]
        found += [Path(parent, name) for name in names if is_source(name)]
    return sorted(path for path in found if path.is_file())


def load_pack(path: Path | str) -> Pack:
    """A pack's folder, one file beside its `pack.toml`, or a lone file."""
    path = Path(path)
    if path.name == MANIFEST:
        path = path.parent
    if not path.exists():
        raise RimmError(f"there is no pack at {path}", "Give a pack's folder, or a .rimm file.")
    if not path.is_dir():
        if is_source(path.name) and (path.parent / MANIFEST).is_file():
            return replace(load_pack(path.parent), only=path.name)
        return Pack.from_text(read_limited(path), path)
    if not (path / MANIFEST).is_file():
        cure = "Name one of its .rimm files, or make a pack with `rimm new`."
        raise RimmError(f"{path} is not a pack: it has no {MANIFEST}", cure)
    paths = source_paths(path)
    if not paths:
        raise RimmError(f"{path} has no {SUFFIX} file", "Write the pack's Checks in one.")
    files = {x.relative_to(path).as_posix(): read_limited(x) for x in (path / MANIFEST, *paths)}
    return Pack.from_files(path, files)


def shipped_pack_names() -> list[str]:
    return sorted(path.parent.name for path in shipped("examples/packs").glob(f"*/{MANIFEST}"))


def shipped_pack(name: str) -> Pack | None:
    return load_pack(shipped("examples/packs") / name) if name in shipped_pack_names() else None

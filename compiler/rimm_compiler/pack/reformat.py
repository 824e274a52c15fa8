"""Formats the files of a pack, each in the encoding and line endings that it was saved with."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rimm_compiler.pack.files import Pack, no_source_in, nothing_in, read_source
from rimm_compiler.pack.sources import find_sources
from rimm_compiler.paths import write_atomically
from rimm_dsl.diagnostics import CompileError, SourceError
from rimm_dsl.formatter import format_source
from rimm_dsl.reading import decode
from rimm_dsl.text import saved_like


@dataclass(frozen=True)
class Reformatted:
    path: Path
    before: str
    after: str
    content: bytes

    @property
    def changed(self) -> bool:
        return self.before != self.after

    def diff(self) -> Iterator[str]:
        before, after = self.before.split("\n"), self.after.split("\n")
        return difflib.unified_diff(before, after, str(self.path), str(self.path), lineterm="")

    def save(self) -> None:
        real = self.path.resolve()
        write_atomically(real, self.content, real.stat().st_mode & 0o7777)


def files_to_format(path: Path) -> list[Path]:
    paths = find_sources(path, nested=True).complete() if path.is_dir() else [path]
    if not paths:
        raise no_source_in(path)
    if all(Pack.from_text(read_source(file), file).is_empty for file in paths):
        raise nothing_in(path)
    return paths


def reformat(path: Path) -> Reformatted:
    """Raises `CompileError` if the file does not parse."""
    content = read_source(path)
    try:
        source = decode(content, str(path))
    except SourceError as error:
        raise CompileError([error.diagnostic]) from None
    after = format_source(source)
    return Reformatted(path, source.text, after, saved_like(content, after))

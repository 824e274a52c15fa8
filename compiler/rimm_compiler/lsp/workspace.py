"""The packs being edited, as they are in the editor's buffers, and what they are compiled for."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rimm_compiler.driver import build
from rimm_compiler.language import LANGUAGE
from rimm_compiler.lowering.compile_steps import with_plugins
from rimm_compiler.lowering.primitives import signature_of
from rimm_compiler.pack import MANIFEST, Pack, Resolver
from rimm_compiler.pack.sources import Sources, find_sources
from rimm_compiler.plugins import Catalog
from rimm_compiler.target import Target
from rimm_dsl import syntax
from rimm_dsl.diagnostics import Diagnostic
from rimm_dsl.errors import RimmError
from rimm_dsl.reading import read_limited
from rimm_dsl.signatures import Signature


@dataclass(frozen=True)
class View:
    """One file, in its pack."""

    path: Path
    pack: Pack
    resolve: Resolver
    catalog: Catalog
    target: Target | None
    sources: Sources

    @property
    def tree(self) -> syntax.File | None:
        trees = self.pack.trees.values()
        return next((t for t in trees if t.span.source.name == str(self.path)), None)

    def diagnostics(self) -> list[Diagnostic]:
        self.sources.complete()
        self.pack.require_content()
        return build(
            [self.pack], self.target, catalog=self.catalog, resolve=self.resolve
        ).diagnostics

    def calls(self, keyword: str) -> dict[str, Signature]:
        """What can be called right after `keyword`."""
        return self._built_in_calls(keyword) | self._own_functions()

    def _own_functions(self) -> dict[str, Signature]:
        imported = ((f"{x.alias.text}." if x.alias else "", pack) for x, pack in self.imports())
        return {
            prefix + item.name.text: Signature.of(item)
            for prefix, pack in (*imported, ("", self.pack))
            for tree in pack.trees.values()
            for item in tree.items
            if isinstance(item, syntax.Function)
        }

    def _built_in_calls(self, keyword: str) -> dict[str, Signature]:
        language = with_plugins(LANGUAGE, self.catalog)
        if keyword == "measure":
            primitives = {name: signature_of(x) for name, x in self.catalog.calls().items()}
            return primitives | {name: x.signature for name, x in language.measurements.items()}
        if keyword == "tamper":
            return {name: x.signature for name, x in language.tampers.items()}
        functions = {name: x.signature for name, x in language.functions.items()}
        return functions | {name: x.signature for name, x in language.lazy_functions.items()}

    def imports(self) -> Iterator[tuple[syntax.Import, Pack]]:
        """Those that can be loaded. The others have their diagnostics."""
        for path, tree in self.pack.trees.items():
            for item in (x for x in tree.items if isinstance(x, syntax.Import)):
                with suppress(RimmError):
                    name = item.target.text
                    pack = self.pack.neighbour(path, name) if item.is_file else self.resolve(name)
                    if pack:
                        yield item, pack


@dataclass
class Workspace:
    resolver_near: Callable[[Path], Resolver]
    catalog: Catalog
    target: Target | None = None
    buffers: dict[Path, str] = field(default_factory=dict)

    def home(self, path: Path) -> Path:
        """The folder of the pack that `path` belongs to, or `path` itself if it stands alone."""
        for folder in path.parents:
            if (folder / MANIFEST).is_file():
                return folder
            if folder.name.startswith("."):
                break
        return path

    def view(self, path: Path) -> View:
        home = self.home(path)
        sources = Sources() if home == path else find_sources(home)
        if home == path:
            pack = Pack.from_text(self.buffers[path], path)
        else:
            unsaved = (open_ for open_ in self.buffers if self.home(open_) == home)
            files: dict[str, bytes | str] = {
                file.relative_to(home).as_posix(): (
                    self.buffers[file] if file in self.buffers else read_limited(file)
                )
                for file in {home / MANIFEST, *sources.paths, *unsaved}
            }
            pack = Pack.from_files(home, files)
        return View(path, pack, self.resolver_near(path), self.catalog, self.target, sources)

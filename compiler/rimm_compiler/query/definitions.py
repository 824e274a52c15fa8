"""The names that an expression may use: imported packs, and what was defined at the prompt."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rimm_compiler.bundle import Bundle
from rimm_compiler.driver import Compilation, bundle_of
from rimm_compiler.language import LANGUAGE
from rimm_compiler.lowering.context import errors_at
from rimm_compiler.lowering.lowerer import Lowerer
from rimm_compiler.lowering.measurement import Skip
from rimm_compiler.lowering.settings import Settings, apply_settings
from rimm_compiler.lowering.units import Linker
from rimm_compiler.pack import Pack, Resolver
from rimm_compiler.plugins import Catalog
from rimm_compiler.target import Target
from rimm_dsl import syntax
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import CompileError, SourceError, has_errors
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.evaluator import LimitReached
from rimm_dsl.scope import Scope
from rimm_dsl.source import Span

OWN_FILE = Path("<definitions>")


@contextmanager
def diagnosing(span: Span) -> Iterator[None]:
    """Raise what goes wrong inside as a `CompileError`."""
    try:
        with errors_at(span):
            yield
    except (SourceError, LimitReached) as error:
        raise CompileError([error.diagnostic]) from None
    except Skip as skip:
        raise RimmError(str(skip), kind=ErrorKind.UNSUPPORTED) from None


@dataclass
class Definitions:
    """The names of each of `packs` need no prefix."""

    target: Target
    catalog: Catalog
    resolve: Resolver
    packs: Sequence[Pack] = ()
    settings: Settings = field(default_factory=dict)
    # The text of each `let` and `import`, by what it defines. A later one takes an earlier's place.
    own: dict[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "".join(f"{definition}\n" for definition in self.own.values())

    def bundle(self) -> Bundle:
        """It finds the kernel and lists every primitive, so it serves for any expression."""
        return bundle_of(self._lowerer(), [], Compilation(self.target))

    def scope(self) -> tuple[Lowerer, Scope]:
        """Each expression gets its own, as a compilation has a limit on its work."""
        context, own = self._lowerer(), Pack.from_text(self.text, OWN_FILE)
        linker = Linker(context, [own, *self.packs], self.resolve)
        home, *imported = linker.link()
        home.opened += imported
        apply_settings(context, linker.units.values(), self.settings)
        if has_errors(context.diagnostics):
            raise CompileError(x for x in context.diagnostics if x.severity == "error")
        return context, Scope(home)

    def define(self, text: str) -> None:
        """Take on `let`s and `import`s. If one has a mistake, nothing changes."""
        parsed = Pack.from_text(text, OWN_FILE)
        if parsed.diagnostics:
            raise CompileError(parsed.diagnostics)
        items = [item for tree in parsed.trees.values() for item in tree.items]
        before, self.own = self.own, self.own | {_name_of(x): x.span.text for x in items}
        try:
            context, scope = self.scope()
            for item in (item for item in items if isinstance(item, syntax.Let)):
                binding = scope.namespace.bindings[item.name.text]
                with diagnosing(binding.definition.span):
                    if isinstance(item, syntax.Function):
                        context.examine(binding)
                    else:
                        context.force(binding, binding.definition.name.span)
        except RimmError:
            self.own = before
            raise

    def _lowerer(self) -> Lowerer:
        context = Lowerer(LANGUAGE, self.target, self.catalog)
        for plugin in self.catalog:
            context.usage.number(plugin)
        return context


def _name_of(item: syntax.Item) -> str:
    if isinstance(item, syntax.Let):
        return item.name.text
    if isinstance(item, syntax.Import):
        return item.alias.text if item.alias else f"import {item.target.text}"
    message, help = "only `let` and `import` can be defined here", "run a Check with `rimm scan`"
    raise CompileError([SourceError(Code.SYNTAX, message, item.span, help=help).diagnostic])

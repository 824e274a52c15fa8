"""One compilation for one Target, as the functions of the language see it."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

from rimm_compiler import plan
from rimm_compiler.bundle import Section
from rimm_compiler.lowering.faults import BadInput, Faults
from rimm_compiler.lowering.layouts import TypeValue
from rimm_compiler.lowering.measurement import Measurement
from rimm_compiler.lowering.program import Program, Usage
from rimm_compiler.lowering.steps import Step
from rimm_compiler.pack import Pack
from rimm_compiler.plugins import Catalog, Plugin, encode
from rimm_compiler.target import Symbol, Target
from rimm_dsl import syntax, words
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Diagnostic, Missing, SourceError, Undecided, did_you_mean, either
from rimm_dsl.errors import RimmError
from rimm_dsl.evaluator import Evaluator, LimitReached
from rimm_dsl.scope import Scope
from rimm_dsl.source import Source, Span
from rimm_dsl.values import Address, Value

MAX_ERRORS = 1000

T = TypeVar("T")


@dataclass(frozen=True)
class SystemSymbols:
    """The names that one system has for what the general parts look for in every system."""

    # The start and the end of what it writes while it boots, and then makes read-only.
    read_only_after_boot: tuple[str, str] | None = None
    # These lie among writable data, and do not change once it has booted.
    fixed_after_boot: tuple[str, ...] = ()
    # The array that says how far each CPU's variables are from their link addresses.
    per_cpu_offsets: str = ""
    # A symbol that starts with one of these names only the padding before a function.
    padding_prefixes: tuple[str, ...] = ()


class Context(Evaluator):
    """The evaluator that knows the kernel and the primitives. `Lowerer` adds the language."""

    def __init__(self, target: Target | None, catalog: Catalog, symbols: SystemSymbols) -> None:
        super().__init__()
        self.maybe_target = target
        self.catalog = catalog
        self.system_symbols = symbols
        self.primitive_calls = catalog.calls()
        self.diagnostics: list[Diagnostic] = []
        self.faults = Faults()
        self.usage = Usage()
        self.sections: dict[str, Section] = {}
        self.packs: list[Pack] = []
        # The strings that the operator gave as the values of parameters.
        self.given_strings: set[str] = set()
        self._reported: dict[tuple[Source, int, str], Diagnostic] = {}
        self._kept: dict[Hashable, object] = {}

    @abstractmethod
    def measurement(self, node: syntax.Expression, scope: Scope) -> Measurement:
        """What a call such as those after `measure` lowers to."""

    @abstractmethod
    def module_symbol(self, module: str, name: str, span: Span) -> Value:
        """`@module::name`. Raises `Missing` if the kernel lacks it."""

    @property
    def target(self) -> Target:
        if self.maybe_target is None:
            raise Undecided
        return self.maybe_target

    def report(self, error: SourceError) -> None:
        key = (error.span.source, error.span.start, error.message)
        if key not in self._reported:
            self._reported[key] = error.diagnostic
            self.diagnostics.append(error.diagnostic)
        if error.code.severity == "error" and not isinstance(error, BadInput):
            self.faults.note(self._reported[key])
        if len(self._reported) == MAX_ERRORS:
            message = f"stopping at the limit of {MAX_ERRORS:,} diagnostics"
            raise LimitReached(message, error.span, "mend the first ones")

    @contextmanager
    def attempt(self, span: Span) -> Iterator[None]:
        """Record what goes wrong inside, and carry on after it."""
        try:
            with errors_at(span):
                yield
        except SourceError as error:
            self.report(error)
        except Undecided:
            pass

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave when this compilation first asked for `key`."""
        if key not in self._kept:
            self._kept[key] = make()
        return cast(T, self._kept[key])

    def program(self) -> Program:
        return Program(self.usage)

    def steps_to(self, last: Step) -> tuple[plan.Step, ...]:
        """The program that ends with `last`."""
        program = self.program()
        program.end_with(last)
        return program.steps

    def step(self, primitive: str | Plugin, /, **arguments: object) -> Step:
        """A call of a primitive, with arguments as `plugins.encode` takes them."""
        plugin = primitive if isinstance(primitive, Plugin) else self.primitive_calls[primitive]
        return Step(plugin, encode(plugin.manifest, arguments), arguments)

    def add_section(self, name: str, content: bytes, required: bool = False) -> None:
        self.sections[name] = Section(content, required)

    def address(self, symbol: Symbol | str) -> words.Word:
        """Where a symbol of the kernel is during a scan."""
        target = self.target
        linked = target.symbols.address(symbol) if isinstance(symbol, str) else symbol.address
        inside = target.link_base <= linked <= target.link_base + target.size + (2 << 20)
        return words.BASE + (linked - target.link_base) if inside else linked

    def symbol(self, module: str | None, name: str, span: Span) -> Value:
        if self.maybe_target is None:
            return Address(words.undecided(f"{module}::{name}"), name=name)
        if module is not None:
            with errors_at(span):
                return self.module_symbol(module, name, span)
        try:
            found = self.target.symbols.get(name)
        except RimmError as error:
            raise SourceError(Code.AMBIGUOUS_SYMBOL, error.cause, span, help=error.cure) from None
        if found is None:
            raise MissingSymbol(self, name, span)
        return Address(self.address(found), found.per_cpu, name, found.size)

    def type_named(self, name: str, span: Span, scope: Scope) -> Value:
        try:
            types = self.target.types
        except RimmError as error:
            raise Missing(Code.TARGET, error.cause, span, help=error.cure) from None
        found = types.find(name)
        if found is None:
            near = [*scope.names(), *types.suggest(name)] if self.may_suggest() else []
            message = f"this kernel has no type `{name}`"
            raise Missing(Code.MISSING_TYPE, message, span, help=did_you_mean(name, near))
        return TypeValue(name, found)


class MissingSymbol(Missing):
    """Looks for near names only if it is reported, as most are met by `has` and `first`."""

    def __init__(self, context: Context, name: str, span: Span) -> None:
        self._context, self._name = context, name
        super().__init__(Code.MISSING_SYMBOL, f"this kernel has no symbol `{name}`", span)

    def advice(self) -> str:
        target = self._context.target
        near = target.symbols.suggest(self._name) if self._context.may_suggest() else []
        if near and not target.missing_symbol_hint():
            return f"did you mean {either(f'`{name}`' for name in near)}?"
        guard = f"if only some kernels have it, add `when has(@{self._name})`"
        return target.missing_symbol_hint() or guard


class MissingModule(Missing):
    """No file of the module was given, so its symbols and types are not known."""

    def __init__(self, module: str, span: Span, help: str) -> None:
        self.module = module
        message = f"this kernel has no module `{module}`"
        super().__init__(Code.MISSING_SYMBOL, message, span, help=help)


@contextmanager
def errors_at(span: Span, kind: type[SourceError] = SourceError) -> Iterator[None]:
    """Turn a failure that knows no place in the source into one at `span`."""
    try:
        yield
    except RimmError as error:
        raise kind(Code.TARGET, error.cause, span, help=error.cure) from None
    except words.TooComplex:
        message = f"this needs more work during a scan than the limit of {words.MAX_OPERATIONS} "
        message += "operations, or of 64 reads in a chain"
        raise SourceError(Code.LIMIT, message, span) from None

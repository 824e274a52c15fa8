"""One compilation for one Target: the evaluator that knows the kernel and the primitives."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rimm_compiler.bundle import Section
from rimm_compiler.lowering.calls import Call, for_codec
from rimm_compiler.lowering.hooks import registry
from rimm_compiler.lowering.layouts import TypeValue
from rimm_compiler.lowering.steps import Program, Step
from rimm_compiler.plugins import Catalog, Plugin, encode
from rimm_compiler.target import Symbol, Target
from rimm_dsl import syntax, words
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Diagnostic, Missing, SourceError, Undecided, did_you_mean, either
from rimm_dsl.errors import RimmError
from rimm_dsl.evaluator import Evaluator, Exhausted, Hint
from rimm_dsl.scope import Scope
from rimm_dsl.signatures import Signature
from rimm_dsl.source import Source, Span
from rimm_dsl.values import Address, Value, expect_type

MAX_ERRORS = 1000
NOWHERE = Span(Source(""), 0, 0)


class Context(Evaluator):
    def __init__(self, target: Target | None, catalog: Catalog) -> None:
        super().__init__()
        self.maybe_target = target
        self.catalog = catalog
        self.primitive_calls = catalog.calls()
        self.hooks = registry()
        self.diagnostics: list[Diagnostic] = []
        self._reported: set[tuple[Source, int, str]] = set()
        self.primitives: dict[str, Plugin] = {}
        self.sections: dict[str, Section] = {}
        # For extensions, to keep what is dear to work out, under keys of their own.
        self.cache: dict[Any, Any] = {}

    @property
    def target(self) -> Target:
        if self.maybe_target is None:
            raise Undecided
        return self.maybe_target

    def report(self, error: SourceError) -> None:
        key = (error.span.source, error.span.start, error.message)
        if key in self._reported:
            return
        self._reported.add(key)
        self.diagnostics.append(error.diagnostic)
        if len(self._reported) == MAX_ERRORS:
            message = f"stopping at the limit of {MAX_ERRORS:,} diagnostics"
            raise Exhausted(message, error.span, "mend the first ones")

    @contextmanager
    def attempt(self, span: Span) -> Iterator[None]:
        """Record what goes wrong inside, and carry on after it."""
        try:
            with blaming(span):
                yield
        except SourceError as error:
            self.report(error)
        except Undecided:
            pass

    def program(self) -> Program:
        return Program(self.primitives)

    def step(self, primitive: str | Plugin, /, **arguments: Any) -> Step:
        """A call of a primitive. Arguments are values, words, or what `plugins.encode` takes."""
        plugin = primitive if isinstance(primitive, Plugin) else self.primitive_calls[primitive]
        encoded = {name: for_codec(value, NOWHERE) for name, value in arguments.items()}
        return Step(plugin, encode(plugin.manifest, encoded), encoded)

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
            assert self.hooks.module_symbols, "rimm_compiler.walks registers it"
            with blaming(span):
                return self.hooks.module_symbols(self, module, name, span)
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

    def call(self, call: syntax.Call, scope: Scope, hint: Hint) -> Value:
        name, hooks = call.function.text, self.hooks
        with blaming(call.span):
            if name in hooks.forms:
                return hooks.forms[name].run(self, call, scope, hint)
            if name in hooks.functions:
                definition = hooks.functions[name]
                return definition.run(self.bind(definition.signature, call, scope))
        help = did_you_mean(name, [*hooks.functions, *hooks.forms])
        if name in self.primitive_calls:
            help = f"`{name}` is a primitive: put it after `measure`, or inside `result(...)`"
        message = f"unknown function `{name}`"
        raise SourceError(Code.UNKNOWN_FUNCTION, message, call.function.span, help=help)

    def bind(self, signature: Signature, node: syntax.Call, scope: Scope) -> Call:
        """Evaluate a call's arguments. All are checked before any is found to be undecided."""
        call, decided = Call(self, node, {}, {}), True
        for parameter, argument in signature.match(node).items():
            name, span = parameter.name, argument.span
            value = self.evaluate(
                argument, scope, Hint("type" in parameter.types, parameter.choices)
            )
            call.values[name], call.spans[name] = value, span
            try:
                expect_type(value, parameter.types, span, f"`{name}` of `{signature.name}`")
            except Undecided:
                decided = False
                continue
            is_word = value.type_name in ("string", "register")
            if parameter.choices and is_word and call.string(name) not in parameter.choices:
                choices = either(f"`{choice}`" for choice in parameter.choices)
                raise call.error(name, f"`{name}` of `{signature.name}` must be {choices}")
        if not decided:
            raise Undecided
        return call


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


@contextmanager
def blaming(span: Span) -> Iterator[None]:
    """Turn a failure that knows no place in the source into one at `span`."""
    try:
        yield
    except RimmError as error:
        raise SourceError(Code.TARGET, error.cause, span, help=error.cure) from None
    except words.TooComplex:
        message = f"this needs more work during a scan than the limit of {words.MAX_OPERATIONS} "
        message += "operations, or of 64 reads in a chain"
        raise SourceError(Code.LIMIT, message, span) from None

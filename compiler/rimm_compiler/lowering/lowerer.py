"""The context that knows the language, and so can evaluate calls."""

from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.compile_steps import with_plugins
from rimm_compiler.lowering.context import Context, SystemSymbols, errors_at
from rimm_compiler.lowering.extension import Language, built_in_name
from rimm_compiler.lowering.measurement import Measurement
from rimm_compiler.lowering.primitives import by_manifest, signature_of
from rimm_compiler.plugins import Catalog, Plugin
from rimm_compiler.target import Target
from rimm_dsl import syntax
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError, Undecided, did_you_mean, either
from rimm_dsl.errors import RimmError
from rimm_dsl.evaluator import Hint
from rimm_dsl.scope import Binding, Scope
from rimm_dsl.signatures import Signature
from rimm_dsl.source import Span
from rimm_dsl.values import Value, expect_type

_WRONG_ON_ANY_KERNEL = (Code.UNKNOWN_NAME, Code.UNKNOWN_FUNCTION, Code.CYCLE)


class NotAValue(SourceError):
    """A call that may stand only after `measure` or `tamper` was evaluated."""


class Lowerer(Context):
    def __init__(self, language: Language, target: Target | None, catalog: Catalog) -> None:
        symbols = language.system_of(target).symbols if target else SystemSymbols()
        super().__init__(target, catalog, symbols)
        self.language = with_plugins(language, catalog)

    def module_symbol(self, module: str, name: str, span: Span) -> Value:
        return self.language.module_symbol(self, module, name, span)

    def call(self, call: syntax.Call, scope: Scope, hint: Hint) -> Value:
        written, language = call.function.text, self.language
        name = built_in_name(written)
        with errors_at(call.span):
            if name in language.lazy_functions:
                return language.lazy_functions[name].run(self, call, scope, hint)
            if name in language.functions:
                definition = language.functions[name]
                return definition.run(self.bind(definition.signature, call, scope))
        message, span = f"unknown function `{written}`", call.function.span
        if written in self.primitive_calls:
            help = f"`{written}` is a primitive: put it after `measure`, or inside `result(...)`"
            raise NotAValue(Code.UNKNOWN_FUNCTION, message, span, help=help)
        for keyword, calls in (("measure", language.measurements), ("tamper", language.tampers)):
            if name in calls:
                help = f"`{written}` gives no value: put it after `{keyword}`"
                raise NotAValue(Code.UNKNOWN_FUNCTION, message, span, help=help)
        if scope.may_lack(written):
            raise Undecided
        own = scope.function_names() if self.may_suggest() else []
        help = did_you_mean(written, [*own, *language.functions, *language.lazy_functions])
        raise SourceError(Code.UNKNOWN_FUNCTION, message, span, help=help)

    def examine(self, function: Binding) -> None:
        """Raise what is wrong with a pack's function whatever its arguments are."""
        try:
            with self.entering(function, None, function.scope) as inside:
                self.lenient(function.definition.value, inside)
        except NotAValue:
            return
        except SourceError as error:
            # The rest may lie in a branch that no call would take on this kernel.
            if not self.maybe_target or error.code in _WRONG_ON_ANY_KERNEL:
                raise

    def measurement(self, node: syntax.Expression, scope: Scope) -> Measurement:
        return self.measure(node, scope)[1]

    def measure(self, node: syntax.Expression, scope: Scope) -> tuple[Call, Measurement]:
        """The call after `measure`, and what it lowers to."""
        if not isinstance(node, syntax.Call):
            message = "expected a primitive's call"
            help = "for example, `memory(@idt_table, length: 4KiB)`"
            raise SourceError(Code.TYPE_MISMATCH, message, node.span, help=help)
        if function := scope.function(node.function.text):
            with self.entering(function, node, scope) as inside:
                return self.measure(function.definition.value, inside)
        with errors_at(node.span):
            definition = self.language.measurements.get(built_in_name(node.function.text))
            if definition and not self.catalog.keeps(node.function.text):
                call = self.bind(definition.signature, node, scope)
                return call, definition.run(call)
            plugin = self._plugin(node.function)
            signature = self.once(("signature", plugin.identity), lambda: signature_of(plugin))
            call = self.bind(signature, node, scope)
            return call, self.language.lowerings.get(plugin.identity, by_manifest)(call, plugin)

    def bind(self, signature: Signature, node: syntax.Call, scope: Scope) -> Call:
        """Evaluate a call's arguments. All are checked before any is found to be undecided."""
        call, decided = Call(self, node, {}, {}, self.language.converters), True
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

    def _plugin(self, name: syntax.Word) -> Plugin:
        if name.text in self.primitive_calls:
            return self.primitive_calls[name.text]
        known = [call for call in self.primitive_calls if not call.startswith("rimm.")]
        otherwise = "`rimm plugin list` shows the primitives, and --plugin DIR adds one"
        message = f"unknown primitive `{name.text}`"
        help = did_you_mean(name.text, [*known, *self.language.measurements], otherwise)
        try:
            self.catalog.find(name.text)
        except RimmError as rivals:
            message, help = rivals.cause, rivals.cure
        raise SourceError(Code.UNKNOWN_FUNCTION, message, name.span, help=help)

"""The context that knows the language, and so can evaluate calls."""

from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.context import Context, SystemSymbols, errors_at
from rimm_compiler.lowering.extension import Language
from rimm_compiler.lowering.measurement import Measurement
from rimm_compiler.lowering.primitives import by_manifest, signature_of
from rimm_compiler.plugins import Catalog, Plugin
from rimm_compiler.target import Target
from rimm_dsl import syntax
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError, Undecided, did_you_mean, either
from rimm_dsl.errors import RimmError
from rimm_dsl.evaluator import Hint
from rimm_dsl.scope import Scope
from rimm_dsl.signatures import Signature
from rimm_dsl.source import Span
from rimm_dsl.values import Value, expect_type


class Lowerer(Context):
    def __init__(self, language: Language, target: Target | None, catalog: Catalog) -> None:
        symbols = language.system_of(target).symbols if target else SystemSymbols()
        super().__init__(target, catalog, symbols)
        self.language = language

    def module_symbol(self, module: str, name: str, span: Span) -> Value:
        return self.language.module_symbol(self, module, name, span)

    def call(self, call: syntax.Call, scope: Scope, hint: Hint) -> Value:
        name, language = call.function.text, self.language
        with errors_at(call.span):
            if name in language.lazy_functions:
                return language.lazy_functions[name].run(self, call, scope, hint)
            if name in language.functions:
                definition = language.functions[name]
                return definition.run(self.bind(definition.signature, call, scope))
        help = did_you_mean(name, [*language.functions, *language.lazy_functions])
        if name in self.primitive_calls:
            help = f"`{name}` is a primitive: put it after `measure`, or inside `result(...)`"
        message = f"unknown function `{name}`"
        raise SourceError(Code.UNKNOWN_FUNCTION, message, call.function.span, help=help)

    def measurement(self, node: syntax.Expression, scope: Scope) -> Measurement:
        return self.measure(node, scope)[1]

    def measure(self, node: syntax.Expression, scope: Scope) -> tuple[Call, Measurement]:
        """The call after `measure`, and what it lowers to."""
        if not isinstance(node, syntax.Call):
            message = "expected a primitive's call"
            help = "for example, `memory(@idt_table, length: 4KiB)`"
            raise SourceError(Code.TYPE_MISMATCH, message, node.span, help=help)
        with errors_at(node.span):
            if definition := self.language.measurements.get(node.function.text):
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

"""The call after `measure`. All that is known of it comes from the primitive's manifest."""

from rimm_compiler.lowering.calls import Call, for_codec
from rimm_compiler.lowering.context import Context, blaming
from rimm_compiler.lowering.hooks import Measurement
from rimm_compiler.lowering.steps import Step
from rimm_compiler.plugins import ArgumentError, Plugin, encode
from rimm_dsl import syntax, values
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError, did_you_mean
from rimm_dsl.errors import RimmError
from rimm_dsl.scope import Scope
from rimm_dsl.signatures import Parameter, Signature


def signature_of(plugin: Plugin) -> Signature:
    """A parameter that accepts none of the language's types is the compiler's to fill."""
    manifest = plugin.manifest
    parameters = (
        Parameter(name, manifest.accepts(name), x.required, tuple(x.choices), x.doc)
        for name, x in manifest.parameters.items()
        if manifest.accepts(name)
    )
    return Signature(manifest.plugin.name, tuple(parameters), manifest.plugin.summary)


def step_of(call: Call, plugin: Plugin, **more: object) -> Step:
    """The step for a call of `plugin`, with `more` arguments added or replaced."""
    arguments = {name: for_codec(value, call.span(name)) for name, value in more.items()}
    for name, parameter in plugin.manifest.parameters.items():
        if name in call and name not in more:
            convert = call.context.hooks.parameter_types.get(parameter.type)
            arguments[name] = convert(call, name) if convert else _argument(call, name)
    try:
        return Step(plugin, encode(plugin.manifest, arguments), arguments)
    except ArgumentError as error:
        code = Code.EMPTY_RANGE if "empty" in error.cause else Code.BAD_VALUE
        raise call.error(error.parameter, error.cause, error.cure, code) from None


def _argument(call: Call, name: str) -> object:
    value = call[name]
    if isinstance(value, values.Boolean):
        value.constant(call.span(name))
    return for_codec(value, call.span(name))


def by_manifest(call: Call, plugin: Plugin) -> Measurement:
    """One step, under the judge that the manifest names."""
    judge = plugin.manifest.judge
    members: dict[str, object] = {"scope": judge.scope} if judge.kind == "baseline" else {}
    members |= {"grows": True} if judge.grows else {}
    may_expect = judge.expect or judge.kind == "expect"
    return Measurement(step_of(call, plugin), {"kind": judge.kind, **members}, [], may_expect)


def lower_call(context: Context, node: syntax.Expression, scope: Scope) -> tuple[Call, Measurement]:
    if not isinstance(node, syntax.Call):
        help = "for example, `memory(@idt_table, length: 4KiB)`"
        raise SourceError(Code.TYPE_MISMATCH, "expected a primitive's call", node.span, help=help)
    name, hooks = node.function.text, context.hooks
    with blaming(node.span):
        if name in hooks.measurements:
            call = context.bind(hooks.measurements[name].signature, node, scope)
            return call, hooks.measurements[name].run(call)
        plugin = _plugin(context, node.function)
        key = ("signature", plugin.identity)
        if key not in context.cache:
            context.cache[key] = signature_of(plugin)
        call = context.bind(context.cache[key], node, scope)
        for_judge = hooks.lowerings.get(plugin.manifest.judge.kind, by_manifest)
        return call, hooks.lowerings.get(plugin.identity, for_judge)(call, plugin)


def _plugin(context: Context, name: syntax.Word) -> Plugin:
    if name.text in context.primitive_calls:
        return context.primitive_calls[name.text]
    known = [call for call in context.primitive_calls if not call.startswith("rimm.")]
    otherwise = "`rimm plugin list` shows the primitives, and --plugin DIR adds one"
    message = f"unknown primitive `{name.text}`"
    help = did_you_mean(name.text, [*known, *context.hooks.measurements], otherwise)
    try:
        context.catalog.find(name.text)
    except RimmError as rivals:
        message, help = rivals.cause, rivals.cure
    raise SourceError(Code.UNKNOWN_FUNCTION, message, name.span, help=help)

"""A call of a primitive. All that is known of it comes from the primitive's manifest."""

from rimm_compiler import plan
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.measurement import Expect, Judge, Measurement
from rimm_compiler.lowering.steps import Step
from rimm_compiler.plugins import ArgumentError, Plugin, Range, encode
from rimm_dsl import values
from rimm_dsl.codes import Code
from rimm_dsl.signatures import Parameter, Signature
from rimm_dsl.source import Span
from rimm_dsl.words import unsigned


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
    arguments = dict(more)
    for name, parameter in plugin.manifest.parameters.items():
        if name in call and name not in more:
            arguments[name] = call.converters.get(parameter.type, _argument)(call, name)
    try:
        return Step(plugin, encode(plugin.manifest, arguments), arguments)
    except ArgumentError as error:
        code = Code.EMPTY_RANGE if error.is_empty else Code.BAD_VALUE
        raise call.error(error.parameter, error.cause, error.cure, code) from None


def _argument(call: Call, name: str) -> object:
    value = call[name]
    return call.flag(name) if isinstance(value, values.Boolean) else _plain(value, call.span(name))


def _plain(value: values.Value, span: Span) -> object:
    """A value of the language as `plugins.encode` takes it."""
    match value:
        case values.Address():
            return unsigned(value.placed(span))
        case values.Numeric():
            return value.word
        case values.String():
            return value.value
        case values.Register():
            return value.name
        case values.Range():
            return Range(unsigned(value.start), unsigned(value.length), value.each)
        case values.List():
            return [_plain(item, span) for item in value.flat()]
    return value


def by_manifest(call: Call, plugin: Plugin) -> Measurement:
    """One step, under the judge that the manifest names."""
    step, declared = step_of(call, plugin), plugin.manifest.judge
    may_expect = declared.expect or declared.kind == "expect"
    judge: Judge
    match declared.kind:
        case "baseline":
            judge = plan.BaselineJudge(scope=declared.scope, grows=declared.grows)
        case "verdict":
            judge = plan.VerdictJudge()
        case "allow":
            judge = plan.AllowJudge()
        case _ if may_expect:
            judge = Expect(())
        case kind:
            message = f"the judge `{kind}` needs more than the manifest of `{plugin.identity}` says"
            raise call.error("", message, "give the plugin the judge `baseline` or `verdict`")
    return Measurement(step, judge, may_expect=may_expect)

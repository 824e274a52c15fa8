"""A call of a primitive. All that is known of it comes from the primitive's manifest."""

from contextlib import suppress
from dataclasses import replace

from rimm_compiler import plan
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.comparing import comparing
from rimm_compiler.lowering.files import read_file
from rimm_compiler.lowering.measurement import Expect, Judge, Measurement, Same
from rimm_compiler.lowering.references import allowing, allowlist_of
from rimm_compiler.lowering.steps import Step
from rimm_compiler.plugins import ArgumentError, Plugin, Range, encode
from rimm_dsl import values
from rimm_dsl.codes import Code
from rimm_dsl.signatures import Parameter, Signature
from rimm_dsl.source import Span
from rimm_dsl.words import MASK, unsigned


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
    arguments, call = dict(more), replace(call, primitive=plugin)
    for name, parameter in plugin.manifest.parameters.items():
        if name in call and name not in more:
            arguments[name] = call.converters.get(parameter.type, _argument)(call, name)
    try:
        step = Step(plugin, encode(plugin.manifest, arguments), arguments)
    except ArgumentError as error:
        code = Code.EMPTY_RANGE if error.is_empty else Code.BAD_VALUE
        raise call.error(error.parameter, error.cause, error.cure, code) from None
    empty = plugin.manifest.judge.if_empty
    return step.having(if_empty=plan.IfEmpty(**empty.model_dump())) if empty else step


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
    declared = plugin.manifest.judge
    if declared.file:
        return _by_file(call, plugin, declared.file)
    step = step_of(call, plugin)
    may_expect = declared.expect or declared.kind == "expect"
    judge: Judge
    match declared.kind:
        case "baseline":
            judge = plan.BaselineJudge(
                scope=declared.scope, grows=declared.grows, forgets=declared.forgets
            )
        case "verdict":
            judge = plan.VerdictJudge()
        case _ if declared.lack and not may_expect:
            message = f"the judge of `{plugin.identity}` has nothing to compare with"
            raise call.error("", message, declared.lack)
        case "allow" if not declared.lack:
            judge = _allow(call, step)
        case "same" if declared.against:
            view = step.arguments[declared.against]
            assert isinstance(view, Step)
            names = f"`{call.node.function.text}`", f"`{call.span(declared.against).one_line}`"
            return Measurement(view, Same(step, view, *names, declared.subset))
        case _:
            judge = Expect(())
    return Measurement(step, judge, may_expect=may_expect)


def _by_file(call: Call, plugin: Plugin, parameter: str) -> Measurement:
    """A call that gives an address and no length covers as many bytes as the file has."""
    content, span = read_file(call, plugin, parameter), plugin.manifest.span
    if not content:
        raise call.error(parameter, "the reference file is empty", code=Code.EMPTY_RANGE)
    assert span
    is_sized = span.length in call.values or isinstance(call.values.get(span.range), values.Range)
    more = {span.length: len(content)} if span.length and not is_sized else {}
    return comparing(call, step_of(call, plugin, **more), content, plugin.manifest.judge.message)


def _allow(call: Call, step: Step) -> plan.AllowJudge:
    declared = step.plugin.manifest.judge
    allowed, labels = [], None
    if declared.allowlist:
        key = step.argument(declared.key) if declared.key else None
        entries = allowlist_of(call, str(step.argument(declared.allowlist)), str(key or ""))
        allowed += [entry.sha256 for entry in entries]
    if name := declared.values:
        allowed += [_record_value(call, name, value) for value in call.each(name, values.Value)]
    if declared.labels:
        labels = [label.value for label in call.each(declared.labels, values.String)]
    return allowing(call, allowed, labels, declared.message)


def _record_value(call: Call, name: str, value: values.Value) -> bytes:
    """A number as `rimm_emit_word` writes it, or the bytes that a string spells in hex."""
    if isinstance(value, values.Integer | values.Size):
        return (value.constant(call.span(name)) & MASK).to_bytes(8, "little")
    if isinstance(value, values.String):
        with suppress(ValueError):
            return bytes.fromhex(value.value)
    raise call.error(name, f"each of `{name}` must be a number, or a string of hex digits")

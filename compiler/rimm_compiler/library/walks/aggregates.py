"""`count`, `any` and `all`: as values, and as measurements."""

from rimm_compiler import plan
from rimm_compiler.library.walks.arguments import CONDITION, filtered
from rimm_compiler.library.walks.measurements import FIELDS
from rimm_compiler.library.walks.steps import records
from rimm_compiler.library.walks.values import FieldReader, WalkValue, fields_of
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.lowering.measurement import Between, Expect, Judge, Measurement
from rimm_compiler.lowering.steps import Reading, Step
from rimm_compiler.walks.model import Walk
from rimm_dsl.values import Boolean, Integer, Value
from rimm_dsl.words import BASE, MASK, apply

EXTENSION = Extension()

_MATCHING = f"over: walk, where?: {CONDITION}"


def _elements(call: Call, over: WalkValue) -> Step:
    """A record for each element. How many there are is the kernel's claim, like a word of it."""
    step = records(call.context, over.walk)
    step.reading = Reading(f"`{call.span().one_line}`", is_pointer=True)
    return step


def _matching(call: Call) -> Step:
    return _elements(call, filtered(call, call.get("over", WalkValue)))


@EXTENSION.function(f"count({_MATCHING})")
def _count(call: Call) -> Value:
    """How many elements a walk has during the scan, or how many of them meet a condition."""
    return Integer(_matching(call).count())


@EXTENSION.function(f"any({_MATCHING})")
def _any(call: Call) -> Value:
    """Whether a walk has an element during the scan, or one that meets a condition."""
    return Boolean(apply("lt", 0, _matching(call).count()))


@EXTENSION.function(f"all(over: walk, require: {CONDITION})")
def _all(call: Call) -> Value:
    """Whether every element of a walk meets a condition during the scan."""
    over = call.get("over", WalkValue)
    unmet = apply("eq", FieldReader(over, call.span("require")).word(call["require"]), 0)
    return Boolean(apply("eq", _elements(call, over.where(unmet)).count(), 0))


def _counted(call: Call, judge: Judge, may_expect: bool) -> Measurement:
    """Judges see only records, so a second step makes one of the count, at the walk's start."""
    elements, start = _matching(call), call.get("over", WalkValue).walk.levels[0].starts[0]
    total = records(call.context, Walk().objects(BASE), [elements.count()], key=start)
    return Measurement(total, judge, [elements], may_expect)


@EXTENSION.measurement(f"count({_MATCHING})")
def _measure_count(call: Call) -> Measurement:
    """The number of elements is one that `expect` allows, or else stays the same for a boot."""
    return _counted(call, plan.BaselineJudge(scope="boot"), may_expect=True)


@EXTENSION.measurement(f"any({_MATCHING})")
def _measure_any(call: Call) -> Measurement:
    """The walk has an element, or one that meets a condition."""
    return _counted(call, Expect((Between(1, MASK),)), may_expect=False)


@EXTENSION.measurement(f"all(over: walk, require: {CONDITION}, label?: {FIELDS}, field?: {FIELDS})")
def _measure_all(call: Call) -> Measurement:
    """Every element meets a condition, as with `walk(over, require: ...)`."""
    over = call.get("over", WalkValue)
    given = {name: fields_of(call, name, over) for name in ("field", "label", "require")}
    return Measurement(call.context.step("rimm.walk", over=over.walk, **given), plan.VerdictJudge())

"""The drills of one Check, as entries of the plan."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from rimm_compiler import plan
from rimm_compiler.drilling import columns, elements, spans, state
from rimm_compiler.drilling.edits import number, write
from rimm_compiler.lowering.bounds import deciding_words
from rimm_compiler.lowering.checks import LoweredCheck
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.drills import Drill
from rimm_compiler.lowering.measurement import Group, Measurement, Same
from rimm_compiler.lowering.steps import Step
from rimm_dsl.errors import RimmError
from rimm_dsl.words import TooComplex

Maker = Callable[[Context, Step], Iterator[Drill]]

_MAKERS: dict[str, Maker] = {
    "rimm/register": state.register,
    "rimm/msr": state.msr,
    "rimm/value": state.value,
    "rimm/translate": state.translate,
    "rimm/memory": spans.digests,
    "rimm/physical": spans.digests,
    "rimm/mapping": spans.mapping,
    "rimm/aliases": spans.aliases,
    "rimm/exposed": spans.exposed,
    "rimm/table": spans.table,
    "rimm/pointers": elements.pointers,
}


def _of_step(context: Context, step: Step) -> Iterator[Drill]:
    if maker := _MAKERS.get(step.plugin.identity):
        yield from maker(context, step)
    elif step.template.span:
        yield from spans.any_span(context, step)
    elif elements.walk_in(step):
        yield from elements.any_walk(context, step)


def _of_measurement(context: Context, measured: Measurement) -> Iterator[Drill]:
    judge = measured.judge
    if measured.drills:
        yield from measured.drills()
    elif isinstance(judge, plan.TrackJudge):
        yield from columns.tracked(context, measured.step, judge)
    elif isinstance(judge, Group):
        yield from columns.grouped(context, measured.step, judge)
    elif isinstance(judge, Same):
        yield from elements.same(context, judge)
    elif isinstance(judge, plan.BytesJudge):
        yield from spans.digests(context, measured.step)
    elif isinstance(judge, plan.ReferenceJudge):
        # Code that is allowed by its name is not measured.
        for drill in spans.digests(context, measured.step):
            yield replace(drill, sure=not judge.allow)
    elif not isinstance(judge, plan.MissingReference):
        for step in measured.steps:
            yield from _of_step(context, step)


def _blinding(check: LoweredCheck, measured: Measurement) -> Iterator[Drill]:
    for step in deciding_words(measured.steps, check.guard):
        assert step.reading
        is_word = step.plugin.identity == "rimm/value"
        if is_word and isinstance(width := number(step, "width"), int):
            zero = write(number(step, "at"), 0, width)
            yield Drill(step.reading.name, [[zero]], sure=True, blinding=True)


def lower_drills(context: Context, index: int, check: LoweredCheck) -> list[plan.Drill]:
    """A drill that cannot be made here is left out, and `rimm test` names its Check."""
    drills: list[Drill] = []
    if check.measurement and check.entry.steps and check.block.runs:
        for made in (
            _of_measurement(context, check.measurement),
            _blinding(check, check.measurement),
        ):
            with suppress(RimmError, TooComplex):
                drills += made
    return [drill.entry(context.program(), index) for drill in drills]

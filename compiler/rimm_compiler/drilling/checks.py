"""The drills of one Check, as entries of the Bundle."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from rimm_compiler.drilling import elements, spans, state
from rimm_compiler.drilling.model import Drill, argument, write
from rimm_compiler.lowering.bounds import deciding_words
from rimm_compiler.lowering.checks import LoweredCheck
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.hooks import Measurement
from rimm_compiler.lowering.steps import Step
from rimm_compiler.plugins import ArgumentError
from rimm_dsl.words import TooComplex

Maker = Callable[[Context, Step], Iterator[Drill]]

_MAKERS: dict[str, Maker] = {
    "rimm/register": state.register,
    "rimm/msr": state.msr,
    "rimm/value": state.value,
    "rimm/translate": state.translate,
    "rimm/memory": spans.digests,
    "rimm/physical": spans.digests,
    "rimm/code": spans.digests,
    "rimm/mapping": spans.mapping,
    "rimm/table": spans.table,
    "rimm/pointers": elements.pointers,
}


def _of_step(context: Context, step: Step) -> Iterator[Drill]:
    if maker := _MAKERS.get(step.plugin.identity):
        yield from maker(context, step)
    elif "span" in step.members:
        yield from spans.any_span(context, step)
    elif elements.walk_in(step):
        yield from elements.any_walk(context, step)


def _of_measurement(context: Context, measured: Measurement) -> Iterator[Drill]:
    judge = measured.judge
    if judge["kind"] == "same":
        yield from elements.same(context, judge)
    elif judge.get("subject") == "registrations":
        yield from elements.tracing(context)
    elif "problem" not in judge:
        for step in measured.steps:
            for drill in _of_step(context, step):
                # A module that needs no file is not measured.
                yield replace(drill, sure=False) if judge.get("allow") else drill


def _blinding(check: LoweredCheck, measured: Measurement) -> Iterator[Drill]:
    for step in deciding_words(measured.steps, check.guard):
        assert step.reading
        zero = write(argument(step, "at"), 0, argument(step, "width"))
        yield Drill(step.reading.name, [[zero]], sure=True, blinding=True)


def lower_drills(context: Context, number: int, check: LoweredCheck) -> list[dict[str, Any]]:
    """A drill that is past a limit of the Bundle is left out, and `rimm test` names its Check."""
    drills: list[Drill] = []
    if check.measurement and "steps" in check.entry and check.block.runs:
        for made in (
            _of_measurement(context, check.measurement),
            _blinding(check, check.measurement),
        ):
            with suppress(ArgumentError, TooComplex):
                drills += made
    entries = []
    for drill in drills:
        program = context.program()
        given = {x.name: getattr(drill, x.name) for x in fields(drill) if getattr(drill, x.name)}
        entries.append(
            {"check": number, "ways": [], **program.resolve(given), "steps": program.steps}
        )
    return entries

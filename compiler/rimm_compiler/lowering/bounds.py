"""What a Check takes from the monitored kernel that decides whether it runs, and over how much.

The runtime records each of these, and reports a Check that would now be skipped or shrunk.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rimm_compiler import plan
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.program import Program
from rimm_compiler.lowering.steps import Step, steps_in
from rimm_compiler.plugins import Range
from rimm_compiler.walks.encoding import needs_inspector
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import Field
from rimm_dsl.words import Expr, Operand, Word

# Arguments that say how much is measured, and those that only judge or name what was.
_EXTENTS = ("count", "length")
_NOT_COVERAGE = ("require", "label")


class Guard(NamedTuple):
    """The step of a `when` that only a scan can decide, and what findings call it."""

    step: Step
    name: str


class _Watched(NamedTuple):
    """A word that the runtime records."""

    kind: type[plan.LeastBound | plan.FixedBound]
    name: str
    word: Word


def _reachable(steps: Iterable[Step]) -> Iterator[Step]:
    """These steps and all that they need. Equal steps may differ in how they were read."""
    seen: set[int] = set()
    waiting = list(steps)
    while waiting:
        if id(step := waiting.pop()) not in seen:
            seen.add(id(step))
            yield step
            waiting += step.needs


def _uses(step: Step) -> Iterator[tuple[bool, Operand | None]]:
    """Each word that decides what `step` covers, after whether it is a length or a count."""
    span = step.plugin.manifest.span
    for name, argument in step.arguments.items():
        if name in _NOT_COVERAGE or name in step.compared:
            continue
        for item in argument if isinstance(argument, list) else [argument]:
            if isinstance(item, Walk):
                for level in item.levels:
                    yield not needs_inspector(level.count), level.count
                    yield from ((False, x) for x in (*level.starts, level.until, level.where))
            elif isinstance(item, Range):
                yield from ((False, item.start), (False, item.each))
                yield bool(span and name == span.range and item.each is None), item.length
            elif isinstance(item, Field):
                yield False, item.word
            elif isinstance(item, Expr):
                yield name in _EXTENTS or bool(span and name == span.length), item


def _watched(measuring: list[Step]) -> Iterator[_Watched]:
    """Each length, count and reading that the steps rest on."""
    seen: set[int] = set()
    waiting = list(measuring)
    while waiting:
        if id(step := waiting.pop()) in seen:
            continue
        seen.add(id(step))
        for is_extent, word in _uses(step):
            needed = steps_in(word)
            waiting += needed
            readings = [(source, source.reading) for source in needed if source.reading]
            if is_extent and readings and not any(reading.varies for _, reading in readings):
                assert isinstance(word, Expr)
                names = " and ".join(dict.fromkeys(reading.name for _, reading in readings))
                yield _Watched(plan.LeastBound, f"the extent given by {names}", word)
            for source, reading in readings:
                is_fixed = reading.read_only or not (is_extent or reading.is_pointer)
                if is_fixed and not reading.varies:
                    yield _Watched(plan.FixedBound, reading.name, source.word())


def _is_watched(guard: Guard) -> bool:
    """Only a guard that is made of nothing but words that vary may come and go."""
    sources = steps_in(guard.step.template.only)
    return not sources or not all(step.reading and step.reading.varies for step in sources)


def deciding_words(measuring: list[Step], guard: Guard | None) -> list[Step]:
    """The readings of the kernel's memory that a Check's guard and bounds are made of."""
    bounding = steps_in(*(watched.word for watched in _watched(measuring)))
    condition = guard.step.template.only if guard and _is_watched(guard) else None
    guarding = _reachable(steps_in(condition))
    return list(dict.fromkeys(step for step in (*guarding, *bounding) if step.reading))


def lower_bounds(
    context: Context, program: Program, measuring: list[Step], guard: Guard | None
) -> tuple[plan.Bound, ...]:
    """A Check's `bounds`. `program` has all its steps already."""
    bounds: list[plan.Bound] = []
    if guard and _is_watched(guard):
        bounds.append(plan.GuardBound(name=guard.name, step=program.add(guard.step)))
    for step in measuring:
        if (ending := step.template.if_empty) and ending.status == "skipped":
            number = program.add(step)
            bounds.append(plan.GuardBound(name="an empty list", step=number, one_boot=True))
    for step in program.sources:
        if presence := step.presence:
            witness, number = context.steps_to(presence.witness), program.add(step)
            bounds.append(plan.PresenceBound(name=presence.name, step=number, witness=witness))
    times_named = Counter(bound.name for bound in bounds)
    for kind, name, word in {(x.kind, x.word): x for x in _watched(measuring)}.values():
        times_named[name] += 1
        suffix = f" #{times_named[name]}" if times_named[name] > 1 else ""
        bounds.append(kind(name=name + suffix, value=program.expression(word)))
    return tuple(bounds)

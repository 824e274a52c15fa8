"""Drills for the judges that compare elements with each other, or with an earlier time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rimm_compiler import plan
from rimm_compiler.drilling import elements
from rimm_compiler.drilling.edits import number
from rimm_compiler.drilling.elements import Write, making, place_of, walk_in, writing
from rimm_compiler.library.walks.steps import records
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.drills import Drill
from rimm_compiler.lowering.measurement import Group
from rimm_compiler.lowering.steps import Step
from rimm_compiler.walks.model import Walk
from rimm_dsl.words import MASK, Expr, Operand, Word, apply, choose


def _cells(
    step: Step, columns: Sequence[plan.Column]
) -> tuple[Walk, list[tuple[plan.Column, Sequence[Word]]]]:
    walk, words = walk_in(step), [field.word for field in elements.fields_in(step, "field")]
    assert walk
    return walk, list(plan.with_words(columns, words))


def _stored(word: Word) -> tuple[Word, int] | None:
    """The place and width of a word that each element holds, or that a step reads."""
    match word:
        case Expr(operator="word", operands=(Step() as step, 0)) if step.reading:
            width = number(step, "width") if step.plugin.identity == "rimm/value" else None
            return (number(step, "at"), width) if isinstance(width, int) else None
    return place_of(word)


def _breaking(role: plan.Role, word: Word) -> tuple[Word, list[Write]] | None:
    """Which elements can be made to break a rule, and the writes that do so."""
    if not (stored := _stored(word)):
        rises = role in ("never_rises", "never_gains")
        writes = making(word, rises)
        return (apply("eq", word, 0) if rises else word, writes) if writes else None
    at, width = stored
    is_not_full = apply("lt", word, MASK >> 64 - 8 * width)
    able, value = {
        "never_falls": (word, word - 1),
        "never_loses": (word, word & word - 1),
        "never_rises": (is_not_full, word + 1),
        "never_gains": (is_not_full, word | word + 1),
    }.get(role, (1, apply("xor", word, 1)))
    return choose(at, able, 0), [(at, value, width)]


def _parts(words: Sequence[Word]) -> set[Operand]:
    return {part for word in words if isinstance(word, Expr) for part in word.parts()}


def tracked(context: Context, step: Step, judge: plan.TrackJudge) -> Iterator[Drill]:
    walk, cells = _cells(step, judge.columns)
    deciding = _parts(
        [x for y, words in cells if y.role in ("key", "unless_changed") for x in words]
    )
    # A changed value may take its element out of a filtered walk, or make another element of it.
    is_whole = all(level.where is None and level.until is None for level in walk.levels)
    for column, (word, *_) in cells:
        is_rule = column.role not in ("key", "unless_changed")
        is_reported = column.role == "key" and judge.new == "report"
        if (is_rule or is_reported) and (way := _breaking(column.role, word)):
            sure = is_whole and is_rule and bool(_stored(word)) and word not in deciding
            yield replace(writing(context, column.name, walk.where(way[0]), way[1]), sure=sure)
    if judge.gone == "report":
        yield from elements.unlinking(context, "an element that is taken out", step)


def grouped(context: Context, step: Step, judge: Group) -> Iterator[Drill]:
    """Gives an element the key of the first, or for a group with bounds of its own, a new key."""
    walk, cells = _cells(step, judge.columns)
    key = [word for column, words in cells if column.role == "key" for word in words]
    distinct = [word for column, words in cells if column.role == "distinct" for word in words]
    places = [place for word in key if (place := place_of(word))]
    if not judge.members:
        yield from elements.any_walk(context, step)
    elif len(places) == len(key) <= elements.MAX_WRITES:
        first = records(context, walk, [*key, *distinct])
        writes = [(at, first.word(n), width) for n, (at, width) in enumerate(places)]
        others = walk.where(_differs(key, first, 0))
        others = others.where(_differs(distinct, first, len(key))) if distinct else others
        yield writing(context, "the key of the first element", others.where(writes[0][0]), writes)


def _differs(words: Sequence[Word], first: Step, start: int) -> Word:
    differs: Word = 0
    for position, word in enumerate(words, start):
        differs |= apply("xor", word, first.word(position))
    return differs

"""Drills for the primitives that visit the elements of a walk."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rimm_compiler.drilling.edits import flip, number, write
from rimm_compiler.library.walks.steps import records
from rimm_compiler.library.walks.tampers import removal
from rimm_compiler.lowering.changes import Change, Memory
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.drills import Drill
from rimm_compiler.lowering.measurement import Same
from rimm_compiler.lowering.steps import Step
from rimm_compiler.plugins import Range
from rimm_compiler.walks.encoding import needs_inspector
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import MAX_WORDS, Field, offset
from rimm_dsl.words import GIVEN, MASK, Expr, Word

# Not canonical, so it lies in no kernel's code.
WILD = 0xDEAD_0000_0000_0000
_GATE_SIZE, _GATE_PRESENT = 16, 1 << 47
_MAX_FIELDS = 8
# Each takes two words of a record.
MAX_WRITES = MAX_WORDS // 2

# Where, what and how wide.
Write = tuple[Word, Word, int]


def walk_in(step: Step) -> Walk | None:
    return next((value for value in step.arguments.values() if isinstance(value, Walk)), None)


def fields_in(step: Step, name: str) -> list[Field]:
    given = step.arguments.get(name)
    return [item for item in given if isinstance(item, Field)] if isinstance(given, list) else []


def place_of(word: Word) -> tuple[Word, int] | None:
    """The place and width of a word that is read for each element."""
    match word:
        case Expr(
            operator="load" | "load_text", operands=(int() | Expr() as base, int(at), int(width))
        ):
            return offset(base, at), width
    return None


def writing(
    context: Context, name: str, walk: Walk, writes: Sequence[Write], key: Word | None = None
) -> Drill:
    step = records(context, walk, [word for at, what, _ in writes for word in (at, what)], key=key)
    changes = [
        write(step.word(2 * n), step.word(2 * n + 1), width)
        for n, (_, _, width) in enumerate(writes)
    ]
    return Drill(name, [changes], each=step)


def byte_drill(context: Context, name: str, step: Step, place: Word) -> Drill:
    """For each element of the step's walk, flips a bit at `place`. The Check must find it."""
    walk = walk_in(step)
    assert walk
    found = records(context, walk, [place])
    return Drill(name, [[flip(found.word(0))]], sure=True, each=found)


def pointers(context: Context, step: Step) -> Iterator[Drill]:
    walk, fields = walk_in(step), fields_in(step, "field")
    assert walk
    # A changed pointer may take its element out of a filtered walk.
    sure = all(level.where is None and level.until is None for level in walk.levels)
    chosen = {len(fields) // 2: "middle", len(fields) - 1: "last", 0: "first"} if fields else {}
    for index, which in sorted(chosen.items()):
        if (loaded := place_of(fields[index].word)) and loaded[1] == 8:
            writes = [(loaded[0], WILD, 8)]
            drill = writing(context, f"the {which} pointer", walk.where(loaded[0]), writes)
            yield replace(drill, sure=sure)
    if not fields:
        gates = step.argument("gates")
        unit = number(step, "stride") or (_GATE_SIZE if gates else 8)
        tables = records(context, walk)
        span = Range(tables.key(), number(step, "count") * unit)
        gate = [Change(Memory(GIVEN, 8), set=_GATE_PRESENT, xor=0), write(GIVEN + 8, WILD >> 32)]
        way = gate if gates else [write(GIVEN, WILD)]
        if isinstance(unit, int):
            yield Drill("a pointer", [way], sure, each=tables, span=span, unit=unit)


def making(word: Word, true: bool) -> list[Write] | None:
    """Writes that make a condition true or false, if it has one of the simple forms."""
    if loaded := place_of(word):
        return [(loaded[0], int(true), loaded[1])]
    if not isinstance(word, Expr):
        return None
    operands = word.word_operands
    match word.operator, operands:
        case "eq", (inner, 0):
            return making(inner, not true)
        case "if", (first, second, 0) | (first, 1, second):
            both_needed = true == (operands[2] == 0)
            ways = [making(first, true), making(second, true)]
            if not both_needed:
                return ways[0] or ways[1]
            return ways[0] + ways[1] if ways[0] and ways[1] else None
        case "eq", (inner, other):
            return _setting(inner, other if true else Expr("xor", other, MASK))
        case "and", (inner, int()):
            return _setting(word, MASK if true else 0)
        case "lt", (inner, other) if needs_inspector(inner):
            return _setting(inner, 0 if true else other)
        case "lt", (other, inner):
            return _setting(inner, MASK if true else other)
    return None


def _setting(word: Word, value: Word) -> list[Write] | None:
    """The write that gives a field, or the masked bits of one, this value."""
    whole: Word = word
    mask: Word = MASK
    if isinstance(word, Expr) and word.operator == "and":
        whole, mask = word.word_operands
    if not (loaded := place_of(whole)) or not isinstance(mask, int):
        return None
    return [(loaded[0], value if mask == MASK else whole & ~mask | value & mask, loaded[1])]


def any_walk(context: Context, step: Step) -> Iterator[Drill]:
    """Breaks the rule that each element must meet; or with none, changes a field or a label."""
    walk = walk_in(step)
    assert walk
    if required := fields_in(step, "require"):
        if writes := making(required[0].word, False):
            yield writing(context, "what it requires", walk, writes)
        return
    fields = (field for name in step.arguments for field in fields_in(step, name))
    loads = ((field.word, 1) if field.text else place_of(field.word) for field in fields)
    # A digest is changed where it lies. With a changed pointer or size, it could not be judged.
    digests = zip(fields_in(step, "digest"), fields_in(step, "size"), strict=False)
    ends = [start.word + size.word - 1 for start, size in digests]
    places = [*ends, *(loaded[0] for loaded in loads if loaded)][:_MAX_FIELDS]
    if places:
        found = records(context, walk, places)
        yield Drill("a field", [[flip(found.word(n))] for n in range(len(places))], each=found)
    else:
        yield from unlinking(context, "an element that is taken out", step)


def unlinking(context: Context, name: str, step: Step) -> Iterator[Drill]:
    walk, key = walk_in(step), fields_in(step, "key")
    if walk and (writes := removal(walk)):
        # The root of a tree, which is its generation 0, has no parent to be taken from.
        walk = walk.where(walk.outer(walk.repeated.stop).index) if walk.repeated else walk
        wide = [(at, what, 8) for at, what in writes]
        yield writing(context, name, walk, wide, key[0].word if key else None)


def same(context: Context, judge: Same) -> Iterator[Drill]:
    sides = [
        (judge.right, judge.right_name, judge.left),
        (judge.left, judge.left_name, judge.right),
    ]
    for side, name, other in sides[: 1 if judge.subset else 2]:
        for drill in unlinking(context, f"an element that is taken out of {name}", side):
            yield replace(drill, among=other)

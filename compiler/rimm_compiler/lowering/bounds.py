"""What a Check takes from the monitored kernel that decides whether it runs, and over how much.

The runtime records each of these, and reports a Check that would now be skipped or shrunk.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.steps import Program, Step, to_json, word_of
from rimm_compiler.plugins import Range
from rimm_compiler.walks.encoding import needs_inspector
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import Field

# Arguments that say how much is measured, and those that only judge or name what was.
_EXTENTS = ("count", "length")
_NOT_COVERAGE = ("require", "label")


def steps_in(item: Any) -> list[Step]:
    """The steps that a word, or any structure of them, refers to directly."""
    found: list[Step] = []
    to_json(item, found.append)
    return found


def reachable(steps: Iterable[Step]) -> Iterator[Step]:
    """These steps and all that they need. Equal steps may differ in how they were read."""
    seen: set[int] = set()
    waiting = list(steps)
    while waiting:
        if id(step := waiting.pop()) not in seen:
            seen.add(id(step))
            yield step
            waiting += steps_in(step.members)


def _uses(step: Step) -> Iterator[tuple[bool, Any]]:
    """Each word that decides what `step` covers, and whether it is a length or a count."""
    span = step.plugin.manifest.span
    for name, argument in step.arguments.items():
        if name in _NOT_COVERAGE:
            continue
        is_fields = isinstance(argument, list) and any(
            isinstance(item, Field | Range) for item in argument
        )
        for item in argument if is_fields else [argument]:
            if isinstance(item, Walk):
                for level in item.levels:
                    yield not needs_inspector(level.count), level.count
                    yield False, [level.starts, level.until, level.where]
            elif isinstance(item, Range):
                yield False, [item.start, item.each]
                yield bool(span and name == span.range and item.each is None), item.length
            elif isinstance(item, Field):
                yield False, item.word
            else:
                yield name in _EXTENTS or bool(span and name == span.length), item


def _held(measuring: list[Step]) -> Iterator[tuple[str, str, Any]]:
    """The kind, name and word of each length, count and reading that the steps rest on."""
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
                names = " and ".join(dict.fromkeys(reading.name for _, reading in readings))
                yield "least", f"the extent given by {names}", word_of(word)
            for source, reading in readings:
                is_fixed = reading.sealed or not (is_extent or reading.is_pointer)
                if is_fixed and not reading.varies:
                    yield "fixed", reading.name, source.word()


def _is_held(guard: Step) -> bool:
    """Only a guard that is made of nothing but words that vary may come and go."""
    sources = steps_in(guard.members["only"])
    return not sources or not all(step.reading and step.reading.varies for step in sources)


def deciding_words(measuring: list[Step], guard: Step | None) -> list[Step]:
    """The readings of the kernel's memory that a Check's guard and bounds are made of."""
    held = [step for _, _, word in _held(measuring) for step in steps_in(word)]
    guarding = reachable(steps_in(guard.members["only"])) if guard and _is_held(guard) else ()
    return list(dict.fromkeys(step for step in (*guarding, *held) if step.reading))


def lower_bounds(
    context: Context, program: Program, measuring: list[Step], guard: tuple[Step, str] | None
) -> list[dict[str, Any]]:
    """A Check's `bounds`. `program` has all its steps already."""
    bounds: list[dict[str, Any]] = []
    if guard and _is_held(guard[0]):
        bounds.append({"kind": "guard", "name": guard[1], "step": program.add(guard[0])})
    for step in measuring:
        if step.members.get("if_empty", {}).get("status") == "skipped":
            named = {"kind": "guard", "name": "an empty list", "one_boot": True}
            bounds.append(named | {"step": program.add(step)})
    for step in program.sources:
        if step.presence:
            witness = context.program()
            witness.end_with(step.presence.witness)
            found = {"kind": "presence", "name": step.presence.name, "step": program.add(step)}
            bounds.append(found | {"witness": witness.steps})
    held = {(kind, word): name for kind, name, word in _held(measuring)}
    for (kind, word), name in held.items():
        namesakes = sum(bound["name"].partition(" #")[0] == name for bound in bounds)
        name += f" #{namesakes + 1}" if namesakes else ""
        bounds.append({"kind": kind, "name": name, "value": program.resolve(word)})
    return bounds

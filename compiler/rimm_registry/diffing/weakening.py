"""Tells the changes that plainly make a Check notice less. Any other change may do so too."""

from typing import get_args

from rimm_compiler import plan
from rimm_dsl import values
from rimm_dsl.clauses import SEVERITIES
from rimm_registry.diffing.terms import Term

_WEAKER_IF_MORE = ("every", "settle")
_WEAKER_IF_LESS = ("priority", "sample", "length", "count", "width", "text", "depth")
_WEAKER_IF_ADDED = (
    *("when", "unless", "on", "settle", "mask", "where", "until"),
    *("depth", "unless_same", "distinct"),
)
_ALLOWANCES = ("expect", "allow", "within", "skip", "ignore", "unless_changed")
# Lists of fields, each of which is one more thing that is held.
_RULES = (*get_args(plan.Rule), "unless_same")
# The choices of an argument, from the one that notices least, which is its default.
_CHOICES = {
    "new": ("record", "report"),
    "gone": ("forget", "keep", "report"),
    "with_root": ("false", "true"),
}


def _covers(allowed: Term, other: Term) -> bool:
    match allowed.value, other.value:
        case (
            values.Range(start=int(start), length=int(length)),
            values.Range(start=int(inner), length=int(size)),
        ):
            return start <= inner and inner + size <= start + length
    return allowed == other


def _allows_more(old: Term | None, new: Term) -> bool:
    before, after = set(old.flat()) if old else set(), set(new.flat())
    lost, gained = before - after, after - before
    return bool(gained) and all(any(_covers(x, y) for x in gained) for y in lost)


def _rank(severity: Term) -> int:
    text = severity.value.text() if severity.value else None
    return next((n for n, name in enumerate(SEVERITIES) if name == text), -1)


def _strictness(name: str, choice: Term | None) -> int:
    text = choice.text.strip('"') if choice else ""
    return _CHOICES[name].index(text) if text in _CHOICES[name] else 0


def is_weaker(name: str, old: Term | None, new: Term | None) -> bool:
    """Whether the clause or argument of this name, in going from `old` to `new`, notices less."""
    if name in _CHOICES:
        return _strictness(name, new) < _strictness(name, old)
    if name in _RULES and old and (new or name != "unless_same"):
        return not set(old.flat()) <= set(new.flat() if new else ())
    if new is None:
        return name in ("expect", "escalate", "initially")
    if name == "key" and old:  # With more parts, fewer elements are taken for one.
        return set(old.flat()) < set(new.flat())
    if name in _ALLOWANCES:
        return (old is not None or name != "expect") and _allows_more(old, new)
    if old is None:
        return name in _WEAKER_IF_ADDED
    if name == "severity":
        return _rank(new) < _rank(old)
    if old.number is not None and new.number is not None:
        if name == "mask":
            return bool(old.number & ~new.number)
        is_more = new.number > old.number
        return name in (_WEAKER_IF_MORE if is_more else _WEAKER_IF_LESS)
    if old.function and old.function == new.function:
        pairs = (
            (x, old.arguments.get(x), new.arguments.get(x))
            for x in {*old.arguments, *new.arguments}
        )
        return any(is_weaker(*pair) for pair in pairs if pair[1] != pair[2])
    return name.isdigit() and set(new.flat()) < set(old.flat())

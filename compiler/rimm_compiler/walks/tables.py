"""Walks and fields as a plugin's `tests/cases.toml` spells them, with numbers in place of types."""

from functools import reduce
from typing import Any

from rimm_compiler.walks.model import KINDS, Level, Walk
from rimm_compiler.walks.terms import Field, load, offset
from rimm_dsl.words import Word

_FIELD_KEYS = {"at", "width", "through", "level", "text"}
_STRUCTURES = [kind for kind in KINDS if kind != "descent"]


def _numbers(*values: object) -> None:
    if not all(isinstance(value, int) for value in values):
        raise ValueError("must give its offsets and sizes as numbers")


def field_from(table: Any, walk: Walk) -> Field:
    """`{ at = 8, width = 4 }`. A width of 0 gives the address, as does `text`."""
    if isinstance(table, Field):
        return table
    if isinstance(table, int):
        return Field(table)
    if not isinstance(table, dict) or set(table) - _FIELD_KEYS:
        raise ValueError(f"must be a field, whose keys are {', '.join(sorted(_FIELD_KEYS))}")
    level, at = table.get("level", len(walk.levels) - 1), table.get("at", 0)
    text = table.get("text", 0)
    width, hops = table.get("width", 0 if text else 8), table.get("through", [])
    _numbers(level, at, text, width, *(hops if isinstance(hops, list) else [None]))
    if not 0 <= level < len(walk.levels) or not 0 <= width <= 8:
        raise ValueError("must be a field of a level of the walk, at most 8 bytes wide")
    element: Word = walk.outer(level).element
    holder = reduce(load, hops, element)
    return Field(load(holder, at, width) if width else offset(holder, at), text)


def walk_from(tables: Any) -> Walk:
    """`{ kind = "list", head = 0x1000, link = 8 }`, or a list of such levels."""
    walk = Walk()
    for table in tables if isinstance(tables, list) else [tables]:
        given = dict(table) if isinstance(table, dict) else {"kind": "objects", "head": table}
        kind = given.pop("kind", None)
        if kind not in _STRUCTURES or "head" not in given:
            raise ValueError(f"must have a `head` and a `kind`, one of {', '.join(_STRUCTURES)}")
        head = field_from(given.pop("head"), walk).word
        until, where = given.pop("until", None), given.pop("where", None)
        counts = {"count": field_from(given.pop("count"), walk).word} if "count" in given else {}
        try:
            if kind in ("xarray", "maple", "rbtree"):
                _numbers(*given["layout"])
                walk = walk.nest(Level(kind, (head,), tuple(given["layout"])))
            else:
                _numbers(*given.values())
                walk = getattr(walk, kind)(head, **counts, **given)
        except (KeyError, TypeError):
            raise ValueError(f"has the wrong keys for a walk of the kind `{kind}`") from None
        walk = walk if until is None else walk.until(field_from(until, walk).word)
        walk = walk if where is None else walk.where(field_from(where, walk).word)
    return walk

"""The tampers that take an element out of its structure, or change a field of it."""

from rimm_compiler import plan
from rimm_compiler.library.walks.arguments import CONDITION, PLACE, filtered
from rimm_compiler.library.walks.contents import form_of, is_array, is_number, unwrapped
from rimm_compiler.library.walks.steps import records
from rimm_compiler.library.walks.values import FieldReader, WalkValue
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.changes import Change, Memory, overwrite, overwrite_bytes
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.lowering.layouts import FieldValue
from rimm_compiler.lowering.steps import Step
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import load
from rimm_dsl.codes import Code
from rimm_dsl.values import String
from rimm_dsl.words import MASK, Word, apply, choose

EXTENSION = Extension()

_LINKLESS = ("objects", "descent")


def _writes(walk: Walk) -> list[tuple[Word, Word]]:
    """Where to write, and what, for the innermost structure to pass its element by."""
    level = walk.levels[-1]
    if level.kind in ("xarray", "maple", "array"):
        return [(walk.slot, 0)]
    link, forward = level.layout[:2]
    after = load(walk.element, link + forward)
    if level.kind == "chain":
        return [(walk.slot, after)]
    back = level.layout[2]
    before = load(walk.element, link + back)
    if level.kind == "list":
        return [(before + forward, after), (after + back, before)]
    # The last node of an hlist has none after it to mend, so its own link is written as it is.
    is_node = choose(after, apply("eq", after & level.layout[3], 0), 0)
    return [(before, after), (choose(is_node, after, walk.element + link) + back, before)]


def removal(walk: Walk) -> list[tuple[Word, Word]] | None:
    """The writes that take an element out of the innermost structure, if it is one that can."""
    depths = [depth for depth, level in enumerate(walk.levels) if level.kind not in _LINKLESS]
    level = walk.levels[depths[-1]] if depths else None
    if not level or level.kind == "rbtree" or (level.kind == "array" and not level.layout[1]):
        return None
    return _writes(walk.outer(depths[-1]))


def _first(call: Call, walk: Walk, words: list[Word]) -> Step:
    ending = plan.IfEmpty(status="error", reason=f"`{call.span().one_line}` found no element")
    return records(call.context, walk, words).having(if_empty=ending)


@EXTENSION.tamper(f"unlink(over: walk, where?: {CONDITION})")
def _unlink(call: Call) -> list[Change]:
    """Takes the first matching element out of the innermost list, chain, tree or pointer array."""
    walk = filtered(call, call.get("over", WalkValue)).walk
    if not (writes := removal(walk)):
        message = (
            "only a list, a chain, an xarray, a maple tree or an array of pointers can do this"
        )
        raise call.error("over", message, "change a field instead: `tamper memory(find(...))`")
    step = _first(call, walk, [word for write in writes for word in write])
    return [
        overwrite(Memory(step.word(at), 8), step.word(at + 1))
        for at in range(0, 2 * len(writes), 2)
    ]


@EXTENSION.tamper(
    f"field(over: walk, set: field, to: {PLACE} | walk | size | boolean | string, "
    f"where?: {CONDITION})"
)
def _field(call: Call) -> list[Change]:
    """Gives a field of the first matching element another value, which may be a formula."""
    over, field = filtered(call, call.get("over", WalkValue)), unwrapped(call["set"])
    assert isinstance(field, FieldValue)
    place = FieldReader(over, call.span("set")).place(field)
    if isinstance(call["to"], String):
        return _written(call, field, _first(call, over.walk, [place]).word())
    if not is_number(field):
        message = f"`{field.path}` is a `{field.type}`, and not a number or a pointer"
        raise call.error("set", message, "name one of its members", Code.TYPE_MISMATCH)
    given = call["to"] if field.type.kind == "pointer" else unwrapped(call["to"])
    value = FieldReader(over, call.span("to")).word(given)
    mask = MASK >> 64 - 8 * field.size if field.mask is None else field.mask
    if isinstance(value, int) and value > mask >> field.shift:
        raise call.error("to", f"{value:#x} does not fit in `{field.path}`")
    step = _first(call, over.walk, [place, apply("shl", value, field.shift) & mask])
    return [Change(Memory(step.word(), field.size), clear=mask, set=step.word(1))]


def _written(call: Call, field: FieldValue, place: Word) -> list[Change]:
    content = call.string("to").encode() + b"\0"
    if form_of(field) != "text" or not is_array(field):
        message = f"only a `char` array can be given a string, and `{field.path}` is none"
        help = "to write where a pointer leads: `tamper memory(deref(find(...)), text: ...)`"
        raise call.error("to", message, help, Code.TYPE_MISMATCH)
    if len(content) > field.size:
        raise call.error("to", f"`{field.path}` holds at most {field.size - 1} bytes of text")
    return overwrite_bytes(place, content)

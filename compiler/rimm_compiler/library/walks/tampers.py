"""The tamper that takes an element out of its structure."""

from rimm_compiler import plan
from rimm_compiler.library.walks.arguments import CONDITION, filtered
from rimm_compiler.library.walks.steps import records
from rimm_compiler.library.walks.values import WalkValue
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.changes import Change, Memory, overwrite
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import load
from rimm_dsl.words import Word, apply, choose

EXTENSION = Extension()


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
    depths = [depth for depth, level in enumerate(walk.levels) if level.kind != "objects"]
    level = walk.levels[depths[-1]] if depths else None
    if not level or level.kind == "rbtree" or (level.kind == "array" and not level.layout[1]):
        return None
    return _writes(walk.outer(depths[-1]))


@EXTENSION.tamper(f"unlink(over: walk, where?: {CONDITION})")
def _unlink(call: Call) -> list[Change]:
    """Takes the first matching element out of the innermost list, chain, tree or pointer array."""
    walk = filtered(call, call.get("over", WalkValue)).walk
    if not (writes := removal(walk)):
        message = (
            "only a list, a chain, an xarray, a maple tree or an array of pointers can do this"
        )
        raise call.error("over", message, "change a field instead: `tamper memory(find(...))`")
    ending = plan.IfEmpty(status="error", reason=f"`{call.span().one_line}` found no element")
    step = records(call.context, walk, [word for write in writes for word in write])
    step = step.having(if_empty=ending)
    return [
        overwrite(Memory(step.word(at), 8), step.word(at + 1))
        for at in range(0, 2 * len(writes), 2)
    ]

"""`descendants`: a walk that repeats another for each element that it finds."""

from rimm_compiler.library.walks.arguments import CONDITION, refined
from rimm_compiler.library.walks.values import FieldReader, WalkValue, same_type
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.walks.model import LINKED_KINDS, MAX_GENERATIONS, Level
from rimm_compiler.walks.terms import levels_in
from rimm_dsl.codes import Code
from rimm_dsl.values import Value
from rimm_dsl.words import Word, apply, choose

EXTENSION = Extension()


@EXTENSION.function(
    "descendants(children: walk, of: walk, parent: field | formula | list, with_root?: boolean, "
    f"depth?: integer, where?: {CONDITION}, until?: {CONDITION}, limit?: integer)"
)
def _descendants(call: Call) -> Value:
    """The `children` of each element of `of`, then theirs, and so on. `parent` leads back up."""
    children, root = call.get("children", WalkValue), call.get("of", WalkValue)
    repeated = range(len(root.walk.levels), len(children.walk.levels))
    _require_repeatable(call, children, root, repeated)
    parents = _parents(call, children, repeated)
    walk = children.walk.descent(repeated.start - 1, *parents, with_root=call.flag("with_root"))
    value = refined(call, WalkValue(walk, (*children.types, children.types[-1] or root.types[-1])))
    if "depth" not in call:
        return value
    too_deep = apply("lt", call.constant("depth", low=1, high=MAX_GENERATIONS), walk.index)
    until = value.walk.levels[-1].until
    ending = too_deep if until is None else choose(too_deep, 1, until)
    return WalkValue(value.walk.until(ending), value.types)


def _require_repeatable(call: Call, children: WalkValue, root: WalkValue, repeated: range) -> None:
    if not repeated or not children.walk.is_inside(root.walk):
        message = "`children` must be nested in `of`"
        raise call.error("children", message, "give it that walk as `each:`", Code.TYPE_MISMATCH)
    if children.walk.repeated:
        message = "this walk descends already, and a walk can do so only once"
        raise call.error("children", message, code=Code.LIMIT)
    if (a := root.types[-1]) and (b := children.types[-1]) and not same_type(a, b):
        message = f"a child must be a `{a}` like its parent, and this walk ends at `{b}`"
        raise call.error("children", message, "lead on to it with `objects`", Code.TYPE_MISMATCH)
    for level in children.walk.levels[repeated.start :]:
        if level.kind not in LINKED_KINDS and not _is_one_object(level):
            message = "only a list, an hlist, a chain, an rbtree or a single object can be repeated"
            raise call.error("children", message, "nest the walk a fixed number of times instead")
        words = (*level.starts, level.until, level.where, level.stamp)
        if any(depth in repeated for depth in levels_in(words, "index")):
            raise call.error("children", "a walk that is repeated has no `position`")


def _is_one_object(level: Level) -> bool:
    return level.kind == "objects" and len(level.starts) == 1


def _parents(call: Call, children: WalkValue, repeated: range) -> list[Word]:
    given, words = call.each("parent", Value), []
    if len(given) != len(repeated):
        message = f"`parent` needs one field for each of the {len(repeated)} walks that repeat"
        help = "each leads from an element to the one that holds it; start with the innermost walk"
        raise call.error("parent", message, help, Code.BAD_ARGUMENT)
    for value, depth in zip(given, reversed(repeated), strict=True):
        level = WalkValue(children.walk.outer(depth), children.types[: depth + 1])
        word = FieldReader(level, call.span("parent")).word(value)
        used = {n for n in levels_in([word], "element", "index") if n >= repeated.start - 1}
        if used != {depth}:
            message = "each of `parent` must be a field of its own walk's element, and of no other"
            raise call.error("parent", message, "start with the innermost walk")
        words.append(word)
    return words

"""`unique` and `group`: how many elements may share a value."""

from rimm_compiler.library.walks.arguments import CONDITION, filtered
from rimm_compiler.library.walks.columns import VALUES, Columns
from rimm_compiler.library.walks.measurements import FIELDS
from rimm_compiler.library.walks.values import WalkValue
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.lowering.measurement import Expect, Group, Measurement
from rimm_compiler.walks.model import LINKED_KINDS, Walk
from rimm_dsl.words import Word, apply

EXTENSION = Extension()

# Odd, so that multiplying by it loses nothing.
_MIXER = 0x9E37_79B9_7F4A_7C15


def _identity(walk: Walk) -> Word:
    """The same for two visits only if they came by the same way, and to the same object."""
    mixed: Word = 0
    for depth, level in enumerate(walk.levels):
        here = walk.outer(depth)
        parts = [here.element, level.stamp] if level.kind in LINKED_KINDS else [here.index]
        for part in (part for part in parts if part is not None):
            mixed = apply("add", apply("mul", mixed, _MIXER), part)
    return mixed


def _grouped(call: Call, key: str, distinct: str, sizes: Expect) -> Measurement:
    over = filtered(call, call.get("over", WalkValue))
    columns = Columns(call, over)
    columns.take(key, "key")
    columns.take(distinct, "distinct")
    columns.add("", "identity", "number", _identity(over.walk))
    judge = Group(tuple(columns.entries), sizes, members=bool(sizes.any_of))
    return Measurement(columns.step(over.walk), judge, may_expect=not sizes.any_of)


@EXTENSION.measurement(
    f"unique(over: walk, key: {VALUES}, unless_same?: {VALUES}, where?: {CONDITION}, "
    f"label?: {FIELDS})"
)
def _unique(call: Call) -> Measurement:
    """No two elements have the same `key`, unless they also agree in `unless_same`."""
    return _grouped(call, "key", "unless_same", Expect((1,)))


@EXTENSION.measurement(f"group(over: walk, by: {VALUES}, distinct?: {VALUES}, where?: {CONDITION})")
def _group(call: Call) -> Measurement:
    """For each value of `by`, `expect` allows the number of elements, or of `distinct` values."""
    return _grouped(call, "by", "distinct", Expect(()))

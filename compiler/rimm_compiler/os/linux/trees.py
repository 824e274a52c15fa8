"""Linux's trees. Offsets come from the kernel's types; tags, which are macros, are written here."""

from rimm_compiler.library.walks.arguments import (
    COMMON,
    LINKED,
    PLACE,
    element_type,
    finished,
    link_of,
    link_offsets,
    outer_walk,
    word_of,
)
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.target import Types
from rimm_compiler.walks.model import Level
from rimm_compiler.walks.terms import offset
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.values import Value
from rimm_dsl.words import Word

EXTENSION = Extension()

# An entry whose two low bits are 0b10 is the tree's own: a node, or below 4096, a marker.
_TAGS = (0b11, 0b10, 4096)
_MAPLE_TYPE_SHIFT, _MAPLE_TYPE_MASK = 3, 0xF
_MAPLE_TYPES = ("maple_leaf_64", "maple_range_64", "maple_arange_64")


def _rbtree_level(types: Types, root: Word, link: int) -> Level:
    """The `struct rb_root` at `root`, whose nodes are `link` bytes into their elements."""
    links = (types.offsetof(f"rb_node.{x}") for x in ("rb_left", "rb_right", "__rb_parent_color"))
    return Level("rbtree", (offset(root, types.offsetof("rb_root.rb_node")),), (link, *links, ~3))


def _xarray_level(types: Types, at: Word) -> Level:
    """The `struct xarray` at `at`."""
    slots = types.field("xa_node.slots")
    layout = (types.offsetof("xa_node.shift"), slots.offset, slots.type.count.bit_length() - 1)
    return Level("xarray", (offset(at, types.offsetof("xarray.xa_head")),), (*_TAGS, *layout))


def _maple_level(types: Types, at: Word) -> Level:
    """The `struct maple_tree` at `at`."""
    layout = [*_TAGS, types.sizeof("maple_node") - 1, _MAPLE_TYPE_SHIFT, _MAPLE_TYPE_MASK]
    for name in _MAPLE_TYPES:
        if (value := types.enum_value(name)) is None:
            raise RimmError(
                f"this kernel's maple tree has no node type {name}", kind=ErrorKind.UNSUPPORTED
            )
        layout.append(value)
    layout.append(types.offsetof("maple_range_64.pivot"))
    for node in ("maple_range_64", "maple_arange_64"):
        slots = types.field(f"{node}.slot")
        layout += [slots.offset, slots.type.count]
    return Level("maple", (offset(at, types.offsetof("maple_tree.ma_root")),), tuple(layout))


@EXTENSION.function(f"rbtree({LINKED})")
def _rbtree(call: Call) -> Value:
    """The elements of the `rb_root` at `head`, in order."""
    held, link = link_of(call, "link")
    link_offsets(call, "rb_left", "rb_right")
    level = _rbtree_level(call.target.types, word_of(call, "head"), link)
    return finished(call, outer_walk(call).walk.nest(level), held)


@EXTENSION.function(f"xarray(at: {PLACE}, of: type, {COMMON})")
def _xarray(call: Call) -> Value:
    """What the `xarray` at `at` points to, by index. An IDR's is its `idr_rt`."""
    level = _xarray_level(call.target.types, word_of(call, "at"))
    return finished(call, outer_walk(call).walk.nest(level), element_type(call))


@EXTENSION.function(f"maple(at: {PLACE}, of: type, {COMMON})")
def _maple(call: Call) -> Value:
    """What the `maple_tree` at `at` points to, by index."""
    level = _maple_level(call.target.types, word_of(call, "at"))
    return finished(call, outer_walk(call).walk.nest(level), element_type(call))

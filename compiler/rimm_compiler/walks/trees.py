"""Linux's trees. Offsets come from the kernel's types; tags, which are macros, are written here."""

from rimm_compiler.target import Types
from rimm_compiler.walks.model import Level
from rimm_compiler.walks.terms import offset
from rimm_dsl.errors import RimmError
from rimm_dsl.words import Word

# An entry whose two low bits are 0b10 is the tree's own: a node, or below 4096, a marker.
_TAGS = (0b11, 0b10, 4096)
_MAPLE_TYPE_SHIFT, _MAPLE_TYPE_MASK = 3, 0xF
_MAPLE_TYPES = ("maple_leaf_64", "maple_range_64", "maple_arange_64")


def rbtree(types: Types, root: Word, link: int) -> Level:
    """The `struct rb_root` at `root`, whose nodes are `link` bytes into their elements."""
    links = (types.offsetof(f"rb_node.{x}") for x in ("rb_left", "rb_right", "__rb_parent_color"))
    return Level("rbtree", (offset(root, types.offsetof("rb_root.rb_node")),), (link, *links, ~3))


def xarray(types: Types, at: Word) -> Level:
    """The `struct xarray` at `at`."""
    slots = types.field("xa_node.slots")
    layout = (types.offsetof("xa_node.shift"), slots.offset, slots.type.count.bit_length() - 1)
    return Level("xarray", (offset(at, types.offsetof("xarray.xa_head")),), (*_TAGS, *layout))


def maple(types: Types, at: Word) -> Level:
    """The `struct maple_tree` at `at`."""
    layout = [*_TAGS, types.sizeof("maple_node") - 1, _MAPLE_TYPE_SHIFT, _MAPLE_TYPE_MASK]
    for name in _MAPLE_TYPES:
        if (value := types.enum_value(name)) is None:
            raise RimmError(f"this kernel's maple tree has no node type {name}")
        layout.append(value)
    layout.append(types.offsetof("maple_range_64.pivot"))
    for node in ("maple_range_64", "maple_arange_64"):
        slots = types.field(f"{node}.slot")
        layout += [slots.offset, slots.type.count]
    return Level("maple", (offset(at, types.offsetof("maple_tree.ma_root")),), tuple(layout))

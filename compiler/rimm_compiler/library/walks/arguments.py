"""The arguments that the functions which make walks have in common."""

from dataclasses import replace

from rimm_compiler.library.walks.values import OUTSIDE, FieldReader, WalkValue, same_type
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.layouts import FieldValue, TypeValue
from rimm_compiler.target import Type
from rimm_compiler.walks.model import MAX_LEVELS, Walk
from rimm_dsl.codes import Code
from rimm_dsl.words import Word

PLACE = "place | field | formula | type"
NUMBER = "number | field | formula"
CONDITION = "formula | field | boolean"
COMMON = f"each?: walk, where?: {CONDITION}, until?: {CONDITION}, limit?: integer"
LINKED = f"head: {PLACE}, of?: type, link: field, {COMMON}, stamp?: field | formula"


def outer_walk(call: Call) -> WalkValue:
    return call.get("each", WalkValue) if "each" in call else OUTSIDE


def reader_of(call: Call, name: str) -> FieldReader:
    return FieldReader(outer_walk(call), call.span(name))


def word_of(call: Call, name: str) -> Word:
    return reader_of(call, name).word(call[name])


def element_type(call: Call, otherwise: Type | None = None) -> Type | None:
    return call.get("of", TypeValue).type if "of" in call else otherwise


def link_of(call: Call, name: str) -> tuple[Type, int]:
    """The type that a link belongs to, which `of` must agree with, and the link's offset."""
    link = call.get(name, FieldValue)
    if not same_type(element_type(call) or link.owner.type, link.owner.type):
        message = f"`{link.path}` is not a field of `{call.get('of', TypeValue).name}`"
        raise call.error(name, message, code=Code.TYPE_MISMATCH)
    return link.owner.type, link.direct(call.span(name))


def link_offsets(call: Call, *members: str) -> list[int]:
    """The offsets of these members in the struct that `link` is."""
    link = call.get("link", FieldValue)
    found = [link.type.member(name) for name in members]
    if None in found:
        wanted = " and ".join(f"`{name}`" for name in members)
        message = f"`{link.path}` is a `{link.type}`, and this walk needs a link with {wanted}"
        raise call.error("link", message, code=Code.TYPE_MISMATCH)
    return [member.offset for member in found if member]


def finished(call: Call, walk: Walk, held: Type | None) -> WalkValue:
    return refined(call, WalkValue(walk, (*outer_walk(call).types, held)))


def refined(call: Call, value: WalkValue) -> WalkValue:
    """A new walk, under the arguments that every walk takes."""
    if len((walk := value.walk).levels) > MAX_LEVELS:
        message = f"this walk has more than the limit of {MAX_LEVELS} levels"
        raise call.error("each", message, code=Code.LIMIT)
    walk = replace(walk, limit=call.constant("limit", walk.limit, low=1, high=1 << 32))
    value = replace(value, walk=walk)
    for name, refine in (("until", Walk.until), ("stamp", Walk.stamped)):
        if name in call:
            word = FieldReader(value, call.span(name)).word(call[name])
            value = replace(value, walk=refine(value.walk, word))
    return filtered(call, value)


def filtered(call: Call, value: WalkValue) -> WalkValue:
    """The walk under the call's `where`, if it has one."""
    if "where" not in call:
        return value
    return value.where(FieldReader(value, call.span("where")).word(call["where"]))

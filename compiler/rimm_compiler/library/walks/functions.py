"""The functions that make walks, and that take ranges and addresses from them."""

from rimm_compiler import plan
from rimm_compiler.library.walks.arguments import (
    COMMON,
    CONDITION,
    LINKED,
    NUMBER,
    PLACE,
    element_type,
    filtered,
    finished,
    link_of,
    link_offsets,
    outer_walk,
    reader_of,
    word_of,
)
from rimm_compiler.library.walks.contents import text_length
from rimm_compiler.library.walks.steps import records
from rimm_compiler.library.walks.values import FieldReader, WalkValue
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.lowering.layouts import FieldValue, Formula
from rimm_compiler.target import Type
from rimm_compiler.walks.terms import MAX_TEXT, MAX_WHOLE_TEXT, offset
from rimm_dsl.codes import Code
from rimm_dsl.values import Address, Integer, Range, Value
from rimm_dsl.words import MASK, Word

EXTENSION = Extension()


@EXTENSION.function(f"list({LINKED})")
def _list(call: Call) -> Value:
    """The elements of the `list_head` at `head`."""
    held, link = link_of(call, "link")
    walk = outer_walk(call).walk.list(
        word_of(call, "head"), link, *link_offsets(call, "next", "prev")
    )
    return finished(call, walk, held)


@EXTENSION.function(f"hlist({LINKED})")
def _hlist(call: Call) -> Value:
    """The elements of the `hlist_head` or `hlist_nulls_head` at `head`."""
    held, link = link_of(call, "link")
    walk = outer_walk(call).walk.hlist(
        word_of(call, "head"), link, *link_offsets(call, "next", "pprev")
    )
    return finished(call, walk, held)


@EXTENSION.function(f"chain({LINKED})")
def _chain(call: Call) -> Value:
    """The elements from the pointer at `head`, each of which points to the next with `link`."""
    held, link = link_of(call, "link")
    field = call.get("link", FieldValue)
    head = reader_of(call, "head").place(call["head"])
    if field.type.kind == "pointer":
        return finished(call, outer_walk(call).walk.chain(head, next=link), held)
    (forward,) = link_offsets(call, "next")
    return finished(call, outer_walk(call).walk.chain(head, forward, link), held)


def _pointee(value: Value) -> Type | None:
    """What a field that is a pointer or an array holds, unless that is `void`."""
    held = value.type.target if isinstance(value, FieldValue) else None
    return held if held and held.size else None


@EXTENSION.function(
    f"array(at: {PLACE}, of?: type, count?: {NUMBER}, stride?: number, indirect?: boolean, "
    f"{COMMON})"
)
def _array(call: Call) -> Value:
    """The elements of an array; with `indirect`, what its non-null pointers point to."""
    at = call["at"]
    item = _pointee(at)
    indirect = item is not None and item.kind == "pointer"
    held = element_type(call, item.target if item and indirect else item)
    indirect = call.flag("indirect", indirect)
    stride = call.constant("stride", 8 if indirect else held.size if held else 0, low=1)
    if not stride:
        raise call.error("", "the size of an element is not known", "add `of:` or `stride:`")
    count: Word = MASK
    if "count" in call:
        count = word_of(call, "count")
    elif isinstance(at, FieldValue) and at.type.count:
        count = at.size // stride
    elif "until" not in call:
        raise call.error("", "this array has no end", "add `count:` or `until:`")
    walk = outer_walk(call).walk.array(word_of(call, "at"), count, stride, indirect)
    return finished(call, walk, held)


@EXTENSION.function(f"objects(at: {PLACE} | list, of?: type, link?: field, {COMMON})")
def _objects(call: Call) -> Value:
    """The object at each address that is not null; with `link`, the one that contains it there."""
    places = call.each("at", Value)
    if not places:
        raise call.error("at", "`at` is an empty list, so there is nothing to visit")
    first = places[0]
    inline = isinstance(first, FieldValue) and first.type.kind in ("struct", "union")
    held, link = (
        element_type(
            call, first.type if isinstance(first, FieldValue) and inline else _pointee(first)
        ),
        0,
    )
    if "link" in call:
        held, link = link_of(call, "link")
    addresses = (offset(reader_of(call, "at").word(place), -link) for place in places)
    return finished(call, outer_walk(call).walk.objects(*addresses), held)


@EXTENSION.function(f"filter(over: walk, where: {CONDITION})")
def _filter(call: Call) -> Value:
    """The elements of a walk for which a condition holds."""
    return filtered(call, call.get("over", WalkValue))


@EXTENSION.function("position(of: type | walk)")
def _position(call: Call) -> Value:
    """As a field: an element's index in its array or xarray, or its place in its list."""
    return Formula("position", (call["of"],))


@EXTENSION.function("place(of: field | type | walk)")
def _place(call: Call) -> Value:
    """As a field: where a field is, in place of what it holds, or where a walk's element is."""
    return Formula("place", (call["of"],))


@EXTENSION.function(f"peek(at: {PLACE}, width?: number, signed?: boolean)")
def _peek(call: Call) -> Value:
    """As a field: the number at an address that a field gives, 8 bytes wide unless told."""
    width = call.constant("width", 8, low=1, high=8)
    word = Formula("peek", (call["at"], Integer(width)))
    if not call.flag("signed"):
        return word
    sign = Integer(1 << 8 * width - 1)
    return Formula("-", (Formula("^", (word, sign)), sign))


@EXTENSION.function(f"text(at: {PLACE}, length?: number)")
def _text(call: Call) -> Value:
    """As a field: the string at an address that a field gives, up to 64 bytes unless told."""
    length = min(text_length(call["at"]) or MAX_TEXT, MAX_WHOLE_TEXT)
    length = call.constant("length", length, low=1, high=MAX_WHOLE_TEXT)
    return Formula("text", (call["at"], Integer(length)))


@EXTENSION.function(f"starts_with(at: {PLACE}, prefix: string)")
def _starts_with(call: Call) -> Value:
    """As a field: whether the string at an address that a field gives begins with `prefix`."""
    if not 0 < len(call.string("prefix").encode()) <= MAX_WHOLE_TEXT:
        raise call.error("prefix", f"`prefix` must have 1 to {MAX_WHOLE_TEXT} bytes")
    return Formula("starts_with", (call["at"], call["prefix"]))


@EXTENSION.function(
    f"ranges(over: walk, start: {PLACE}, length?: {NUMBER}, end?: {PLACE}, unsure?: string)"
)
def _ranges(call: Call) -> Value:
    """One range for each element. Alone, `start` is a struct with a `base` and a `size`."""
    over, given = call.get("over", WalkValue), call["start"]
    reader = FieldReader(over, call.span("start"))
    if "length" in call and "end" in call:
        raise call.error("end", "give `length` or `end`, not both", code=Code.BAD_ARGUMENT)
    if "length" in call:
        start, length = (
            reader.word(given),
            FieldReader(over, call.span("length")).word(call["length"]),
        )
    elif "end" in call:
        start = reader.word(given)
        length = FieldReader(over, call.span("end")).word(call["end"]) - start
    elif isinstance(given, FieldValue) and given.type.member("base") and given.type.member("size"):
        start, length = (reader.word(given.member(x, reader.span)) for x in ("base", "size"))
    else:
        raise call.error("", "these ranges have no end", "add `length:` or `end:`")
    step = records(call.context, over.where(start).walk, [start, length])
    step = step.having(unsure=call.string("unsure"))
    return Range(step.word(0), step.word(1), each=step)


@EXTENSION.function("filler_pages(within: range)")
def _filler_pages(call: Call) -> Value:
    """The ranges of executable pages that hold only breakpoints, and jumps through a register."""
    within = call.get("within", Range)
    if within.each is not None:
        raise call.error("within", "`within` must be a single range", code=Code.BAD_ARGUMENT)
    step = call.context.step("rimm.filler", at=within.start, length=within.length)
    return Range(step.word(0), step.word(1), each=step)


@EXTENSION.function(f"find(over: walk, field?: {PLACE}, where?: {CONDITION})")
def _find(call: Call) -> Value:
    """The address of a walk's first element, or of a field of it. With none, that is an error."""
    over = filtered(call, call.get("over", WalkValue))
    place: Word = over.walk.element
    if "field" in call:
        place = FieldReader(over, call.span("field")).place(call["field"])
    ending = plan.IfEmpty(status="error", reason=f"`{call.span().one_line}` found no element")
    return Address(records(call.context, over.walk, [place]).having(if_empty=ending).word())

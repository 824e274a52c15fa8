"""The functions that make walks, and that take ranges and addresses from them."""

from dataclasses import replace

from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.hooks import function
from rimm_compiler.lowering.layouts import FieldValue, Formula, TypeValue
from rimm_compiler.target import Type
from rimm_compiler.walks import trees
from rimm_compiler.walks.model import MAX_LEVELS, Walk
from rimm_compiler.walks.steps import records
from rimm_compiler.walks.terms import offset
from rimm_compiler.walks.values import OUTSIDE, Binder, WalkValue, flag, same_type
from rimm_dsl.codes import Code
from rimm_dsl.values import Address, Integer, Range, Value
from rimm_dsl.words import MASK, Word

PLACE = "place | field | formula | type"
NUMBER = "number | field | formula"
CONDITION = "formula | field | boolean"
_COMMON = f"each?: walk, where?: {CONDITION}, until?: {CONDITION}, limit?: integer"
_LINKED = f"head: {PLACE}, of?: type, link: field, {_COMMON}, stamp?: field | formula"


def _outer(call: Call) -> WalkValue:
    return call.get("each", WalkValue) if "each" in call else OUTSIDE


def _binder(call: Call, name: str) -> Binder:
    return Binder(_outer(call), call.span(name))


def _word(call: Call, name: str) -> Word:
    return _binder(call, name).word(call[name])


def _of(call: Call, otherwise: Type | None = None) -> Type | None:
    return call.get("of", TypeValue).type if "of" in call else otherwise


def _member(call: Call, name: str) -> tuple[Type, int]:
    """The type that a link belongs to, which `of` must agree with, and the link's offset."""
    link = call.get(name, FieldValue)
    if not same_type(_of(call) or link.owner.type, link.owner.type):
        message = f"`{link.path}` is not a field of `{call.get('of', TypeValue).name}`"
        raise call.error(name, message, code=Code.TYPE_MISMATCH)
    return link.owner.type, link.direct(call.span(name))


def _node(call: Call, *members: str) -> list[int]:
    """The offsets of these members in the struct that `link` is."""
    link = call.get("link", FieldValue)
    found = [link.type.member(name) for name in members]
    if None in found:
        wanted = " and ".join(f"`{name}`" for name in members)
        message = f"`{link.path}` is a `{link.type}`, and this walk needs a link with {wanted}"
        raise call.error("link", message, code=Code.TYPE_MISMATCH)
    return [member.offset for member in found if member]


def _finished(call: Call, walk: Walk, held: Type | None) -> WalkValue:
    if len(walk.levels) > MAX_LEVELS:
        message = f"this walk has more than the limit of {MAX_LEVELS} levels"
        raise call.error("each", message, code=Code.LIMIT)
    walk = replace(walk, limit=call.constant("limit", walk.limit, low=1, high=1 << 32))
    value = WalkValue(walk, (*_outer(call).types, held))
    for name, refine in (("until", Walk.until), ("stamp", Walk.stamped)):
        if name in call:
            word = Binder(value, call.span(name)).word(call[name])
            value = replace(value, walk=refine(value.walk, word))
    return filtered(call, value)


def filtered(call: Call, value: WalkValue) -> WalkValue:
    """The walk under the call's `where`, if it has one."""
    if "where" not in call:
        return value
    return value.where(Binder(value, call.span("where")).word(call["where"]))


@function(f"list({_LINKED})")
def _list(call: Call) -> Value:
    """The elements of the `list_head` at `head`."""
    held, link = _member(call, "link")
    walk = _outer(call).walk.list(_word(call, "head"), link, *_node(call, "next", "prev"))
    return _finished(call, walk, held)


@function(f"hlist({_LINKED})")
def _hlist(call: Call) -> Value:
    """The elements of the `hlist_head` or `hlist_nulls_head` at `head`."""
    held, link = _member(call, "link")
    walk = _outer(call).walk.hlist(_word(call, "head"), link, *_node(call, "next", "pprev"))
    return _finished(call, walk, held)


@function(f"chain({_LINKED})")
def _chain(call: Call) -> Value:
    """The elements from the pointer at `head`, each of which points to the next with `link`."""
    held, link = _member(call, "link")
    field = call.get("link", FieldValue)
    head = _binder(call, "head").place(call["head"])
    if field.type.kind == "pointer":
        return _finished(call, _outer(call).walk.chain(head, next=link), held)
    (forward,) = _node(call, "next")
    return _finished(call, _outer(call).walk.chain(head, forward, link), held)


@function(f"rbtree({_LINKED})")
def _rbtree(call: Call) -> Value:
    """The elements of the `rb_root` at `head`, in order."""
    held, link = _member(call, "link")
    _node(call, "rb_left", "rb_right")
    level = trees.rbtree(call.target.types, _word(call, "head"), link)
    return _finished(call, _outer(call).walk.nest(level), held)


@function(f"xarray(at: {PLACE}, of: type, {_COMMON})")
def _xarray(call: Call) -> Value:
    """What the `xarray` at `at` points to, by index. An IDR's is its `idr_rt`."""
    level = trees.xarray(call.target.types, _word(call, "at"))
    return _finished(call, _outer(call).walk.nest(level), _of(call))


@function(f"maple(at: {PLACE}, of: type, {_COMMON})")
def _maple(call: Call) -> Value:
    """What the `maple_tree` at `at` points to, by index."""
    level = trees.maple(call.target.types, _word(call, "at"))
    return _finished(call, _outer(call).walk.nest(level), _of(call))


def _pointee(value: Value) -> Type | None:
    """What a field that is a pointer or an array holds, unless that is `void`."""
    held = value.type.target if isinstance(value, FieldValue) else None
    return held if held and held.size else None


@function(
    f"array(at: {PLACE}, of?: type, count?: {NUMBER}, stride?: number, indirect?: boolean, "
    f"{_COMMON})"
)
def _array(call: Call) -> Value:
    """The elements of an array; with `indirect`, what its non-null pointers point to."""
    at = call["at"]
    item = _pointee(at)
    indirect = item is not None and item.kind == "pointer"
    held = _of(call, item.target if item and indirect else item)
    indirect = flag(call, "indirect", indirect)
    stride = call.constant("stride", 8 if indirect else held.size if held else 0, low=1)
    if not stride:
        raise call.error("", "the size of an element is not known", "add `of:` or `stride:`")
    count: Word = MASK
    if "count" in call:
        count = _word(call, "count")
    elif isinstance(at, FieldValue) and at.type.count:
        count = at.size // stride
    elif "until" not in call:
        raise call.error("", "this array has no end", "add `count:` or `until:`")
    walk = _outer(call).walk.array(_word(call, "at"), count, stride, indirect)
    return _finished(call, walk, held)


@function(f"objects(at: {PLACE} | list, of?: type, link?: field, {_COMMON})")
def _objects(call: Call) -> Value:
    """The object at each address that is not null; with `link`, the one that contains it there."""
    places = call.each("at", Value)
    if not places:
        raise call.error("at", "`at` is an empty list, so there is nothing to visit")
    first = places[0]
    inline = isinstance(first, FieldValue) and first.type.kind in ("struct", "union")
    held, link = (
        _of(call, first.type if isinstance(first, FieldValue) and inline else _pointee(first)),
        0,
    )
    if "link" in call:
        held, link = _member(call, "link")
    addresses = (offset(_binder(call, "at").word(place), -link) for place in places)
    return _finished(call, _outer(call).walk.objects(*addresses), held)


@function(f"filter(over: walk, where: {CONDITION})")
def _filter(call: Call) -> Value:
    """The elements of a walk for which a condition holds."""
    return filtered(call, call.get("over", WalkValue))


@function("position(of: type)")
def _position(call: Call) -> Value:
    """As a field: an element's index in its array or xarray, or its place in its list."""
    return Formula("position", (call["of"],))


@function("place(of: field)")
def _place(call: Call) -> Value:
    """As a field: where a field is, in place of what it holds."""
    return Formula("place", (call["of"],))


@function(f"peek(at: {PLACE}, width?: number, signed?: boolean)")
def _peek(call: Call) -> Value:
    """As a field: the number at an address that a field gives, 8 bytes wide unless told."""
    width = call.constant("width", 8, low=1, high=8)
    word = Formula("peek", (call["at"], Integer(width)))
    if not flag(call, "signed"):
        return word
    sign = Integer(1 << 8 * width - 1)
    return Formula("-", (Formula("^", (word, sign)), sign))


@function(f"ranges(over: walk, start: {PLACE}, length?: {NUMBER}, end?: {PLACE}, unsure?: string)")
def _ranges(call: Call) -> Value:
    """One range for each element. Alone, `start` is a struct with a `base` and a `size`."""
    over, given = call.get("over", WalkValue), call["start"]
    binder = Binder(over, call.span("start"))
    if "length" in call and "end" in call:
        raise call.error("end", "give `length` or `end`, not both", code=Code.BAD_ARGUMENT)
    if "length" in call:
        start, length = binder.word(given), Binder(over, call.span("length")).word(call["length"])
    elif "end" in call:
        start = binder.word(given)
        length = Binder(over, call.span("end")).word(call["end"]) - start
    elif isinstance(given, FieldValue) and given.type.member("base") and given.type.member("size"):
        start, length = (binder.word(given.member(x, binder.span)) for x in ("base", "size"))
    else:
        raise call.error("", "these ranges have no end", "add `length:` or `end:`")
    step = records(call.context, over.where(start).walk, [start, length])
    step = step.having(unsure=call.string("unsure") or None)
    return Range(step.word(0), step.word(1), each=step)


@function("filler_pages(within: range)")
def _filler_pages(call: Call) -> Value:
    """The ranges of executable pages that hold only breakpoints, and jumps through a register."""
    within = call.get("within", Range)
    if within.each is not None:
        raise call.error("within", "`within` must be a single range", code=Code.BAD_ARGUMENT)
    step = call.context.step("rimm.filler", at=within.start, length=within.length)
    return Range(step.word(0), step.word(1), each=step)


@function(f"find(over: walk, field?: {PLACE}, where?: {CONDITION})")
def _find(call: Call) -> Value:
    """The address of a walk's first element, or of a field of it. With none, that is an error."""
    over = filtered(call, call.get("over", WalkValue))
    place: Word = over.walk.element
    if "field" in call:
        place = Binder(over, call.span("field")).place(call["field"])
    ending = {"status": "error", "reason": f"`{call.span().one_line}` found no element"}
    return Address(records(call.context, over.walk, [place]).having(if_empty=ending).word())

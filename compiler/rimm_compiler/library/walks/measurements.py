"""Walks and fields as arguments of primitives, and the measurements that are made of walks."""

from dataclasses import replace

from rimm_compiler import plan
from rimm_compiler.library.walks.handlers import handlers, is_compound, named_fields
from rimm_compiler.library.walks.steps import records
from rimm_compiler.library.walks.values import OUTSIDE, FieldReader, WalkValue, fields_of, walk_of
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.lowering.layouts import FieldValue, TypeValue
from rimm_compiler.lowering.measurement import Measurement, Same
from rimm_compiler.lowering.primitives import by_manifest, step_of
from rimm_compiler.lowering.steps import Step
from rimm_compiler.plugins import Plugin
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import MAX_WORDS, Field
from rimm_dsl.codes import Code
from rimm_dsl.values import String, Value

EXTENSION = Extension()

FIELDS = "field | formula | type | list"


@EXTENSION.converter("walk")
def _walk_argument(call: Call, name: str) -> Walk:
    return walk_of(call, name).walk


@EXTENSION.converter("field")
def _field_argument(call: Call, name: str) -> list[Field]:
    """Fields belong to the nearest walk before them in the manifest."""
    assert call.primitive
    within = OUTSIDE
    for other, parameter in call.primitive.manifest.parameters.items():
        if other == name:
            break
        if parameter.type == "walk" and other in call:
            within = walk_of(call, other)
    return fields_of(call, name, within)


@EXTENSION.converter("type")
def _type_argument(call: Call, name: str) -> int:
    return call.get(name, TypeValue).type.size


@EXTENSION.lowering("rimm/walk")
def _walk(call: Call, plugin: Plugin) -> Measurement:
    for name, most in (("field", MAX_WORDS), ("key", 1), ("require", 1)):
        if len(call.each(name, Value)) > most:
            raise call.error(name, f"`{name}` takes at most {most}", code=Code.LIMIT)
    measured = by_manifest(call, plugin)
    if "require" in call:
        measured.judge = plan.VerdictJudge()
    return measured


def _pointer_fields(call: Call, over: WalkValue) -> list[Value]:
    """What `field` names, with a type, a struct or an array standing for its function pointers."""
    given, span = call.each("field", Value), call.span("field")
    if "field" not in call and (held := over.types[-1]):
        given = [TypeValue(held.name, held)]
    fields: list[Value] = []
    for value in given:
        if isinstance(value, TypeValue | FieldValue) and is_compound(value):
            if not (found := list(handlers(value, span))):
                message = f"`{value.type}` holds no function pointer"
                raise call.error("field", message, "name the pointers with `field:`")
            fields += found
        elif isinstance(value, FieldValue) and value.size != 8:
            raise call.error("field", f"`{value.path}` has {value.size} bytes, so it is no pointer")
        else:
            fields.append(value)
    if "field" in call and not fields:
        raise call.error("field", "`field` is an empty list, so there is nothing to measure")
    return fields


def _pointers_step(call: Call, plugin: Plugin, over: WalkValue) -> Step:
    fields = _pointer_fields(call, over)
    more: dict[str, int] = {}
    if fields and call.flag("gates"):
        raise call.error("gates", "`gates` reads a table, so it goes with no field")
    if fields and ("count" in call or "stride" in call):
        owner = next((x.owner.type for x in fields if isinstance(x, FieldValue)), None)
        if over.types[-1] or not owner:
            raise call.error("", "`count` and `stride` are for a table", "use `array(...)`")
        stride = call.constant("stride", owner.size, low=1)
        walk = over.walk.array(over.walk.element, call.word("count", 1), stride)
        over, more = WalkValue(walk, (*over.types, owner)), {"count": 1}
    reader = FieldReader(over, call.span("field"))
    return step_of(
        call,
        plugin,
        at=over.walk,
        field=[Field(reader.word(value)) for value in fields],
        label=fields_of(call, "label", over),
        names=named_fields(fields),
        **more,
    )


@EXTENSION.lowering("rimm/pointers")
def _pointers(call: Call, plugin: Plugin) -> Measurement:
    places = call.each("at", Value)
    if any(isinstance(place, WalkValue) for place in places):
        walks = call.each("at", WalkValue)
    else:
        walks = [walk_of(call, "at")]
    *before, last = (_pointers_step(call, plugin, over) for over in walks)
    return Measurement(last, plan.VerdictJudge(), before)


def _members(call: Call, name: str) -> Step:
    over = call.get(name, WalkValue)
    fields, label, key = (fields_of(call, part, over) for part in ("field", "label", "key"))
    return records(call.context, over.walk, fields, label, key[0].word if key else None)


@EXTENSION.measurement(
    f"same(left: walk, right: walk, label?: {FIELDS}, key?: field | formula | type, "
    f"subset?: boolean, names?: list, field?: {FIELDS})"
)
def _same(call: Call) -> Measurement:
    """Two walks visit the same elements; with `subset`, `right` may have more."""
    left, right = call.get("left", WalkValue), call.get("right", WalkValue)
    if left.walk == replace(right.walk, limit=left.walk.limit):
        raise call.error("right", "this is the same walk as `left`, so they can never differ")
    a, b = left.types[-1], right.types[-1]
    if "key" not in call and a and b and a.name != b.name:
        message = f"one walk ends at `{a}` and the other at `{b}`"
        raise call.error("right", message, "lead both to one type with `objects`, or add `key:`")
    names = [name.value for name in call.each("names", String)]
    if "names" in call and len(names) != 2:
        raise call.error("names", "`names` takes two strings, one for each walk")
    names = names or [f"`{call.span(side).one_line}`" for side in ("left", "right")]
    first, second = _members(call, "left"), _members(call, "right")
    return Measurement(second, Same(first, second, names[0], names[1], call.flag("subset")))


@EXTENSION.measurement(
    f"allowed(over: walk, label: {FIELDS}, names: list | string, field?: {FIELDS})"
)
def _allowed(call: Call) -> Measurement:
    """The label of every element is one of `names`."""
    over = call.get("over", WalkValue)
    fields, label = (fields_of(call, name, over) for name in ("field", "label"))
    names = sorted({name.value for name in call.each("names", String)})
    return Measurement(
        records(call.context, over.walk, fields, label), plan.AllowJudge(labels=tuple(names))
    )

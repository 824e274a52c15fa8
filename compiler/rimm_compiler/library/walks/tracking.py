"""`track`: rules that each element of a walk must keep from one measurement to the next."""

from typing import cast, get_args

from rimm_compiler import plan
from rimm_compiler.library.walks.arguments import CONDITION, filtered
from rimm_compiler.library.walks.columns import VALUES, Columns
from rimm_compiler.library.walks.measurements import FIELDS
from rimm_compiler.library.walks.values import OUTSIDE, WalkValue
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.lowering.measurement import Measurement
from rimm_compiler.walks.model import Walk
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import either
from rimm_dsl.words import BASE

EXTENSION = Extension()

RULES: tuple[plan.Rule, ...] = get_args(plan.Rule)
_OF_ELEMENTS = ("key", "where", "label", "new", "gone")


def _keyed(call: Call) -> Columns:
    """Without a walk there is one element, whose values are those that the call reads."""
    if "over" not in call:
        for name in (name for name in _OF_ELEMENTS if name in call):
            message = f"`{name}` is about the elements of a walk, and this call has none"
            raise call.error(name, message, "give the walk first", Code.BAD_ARGUMENT)
        return Columns(call, OUTSIDE)
    if "key" not in call:
        message = "`track` needs `key`, to know an element again in a later scan"
        help = (
            "an address may get a new owner, so name fields: a process has `pid` and `start_time`"
        )
        raise call.error("", message, help, Code.BAD_ARGUMENT)
    columns = Columns(call, filtered(call, call.get("over", WalkValue)))
    columns.take("key", "key")
    return columns


@EXTENSION.measurement(
    f"track(over?: walk, key?: {VALUES}, {', '.join(f'{rule}?: {VALUES}' for rule in RULES)}, "
    f"unless_changed?: {VALUES}, new?: 'record' | 'report', gone?: 'forget' | 'keep' | 'report', "
    f"where?: {CONDITION}, label?: {FIELDS})"
)
def _track(call: Call) -> Measurement:
    """The values of each element stay fixed, or move one way only, from one scan to the next."""
    columns = _keyed(call)
    new = cast(plan.IfNew, call.string("new", "record"))
    gone = cast(plan.IfGone, call.string("gone", "forget"))
    has_rule = any(rule in call for rule in RULES)
    if not has_rule and ("report" not in (new, gone) or "unless_changed" in call):
        help = f"add {either(f'`{rule}:`' for rule in RULES)}"
        raise call.error("", "this has no rule for a value to break", help, Code.BAD_ARGUMENT)
    columns.take("unless_changed", "unless_changed")
    for rule in RULES:
        columns.take(rule, rule)
    _refuse_idle_rules(call, columns)
    judge = plan.TrackJudge(scope="boot", columns=tuple(columns.entries), new=new, gone=gone)
    walk = columns.over.walk if "over" in call else Walk().objects(BASE)
    return Measurement(columns.step(walk), judge)


def _refuse_idle_rules(call: Call, columns: Columns) -> None:
    """A change in a key makes another element, and one in `unless_changed` is its own excuse."""
    first: dict[tuple[object, ...], plan.Role] = {}
    for column, words in plan.with_words(columns.entries, columns.words):
        role = first.setdefault(tuple(words), column.role)
        if column.role in RULES and role not in RULES:
            message = f"{column.name} is also in `{role}`, so it could never break this rule"
            help = "to hear of a new key, write `new: report`" if role == "key" else ""
            raise call.error(column.role, message, help)

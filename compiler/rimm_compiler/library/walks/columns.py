"""Arguments whose values the runtime compares: between elements, or with an earlier time."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rimm_compiler import plan
from rimm_compiler.library.walks.contents import form_of, unwrapped
from rimm_compiler.library.walks.values import FieldReader, WalkValue, fields_of
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.layouts import FieldValue
from rimm_compiler.lowering.steps import Step
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import MAX_WORDS, Field
from rimm_dsl import syntax
from rimm_dsl.codes import Code
from rimm_dsl.values import Value
from rimm_dsl.words import Word

VALUES = "field | formula | type | walk | list | number | address | boolean"
_NUMERIC = ("never_falls", "never_rises")


@dataclass
class Columns:
    """The columns of a call's records so far, and their words."""

    call: Call
    over: WalkValue
    entries: list[plan.Column] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)

    def add(self, name: str, role: plan.Role, form: plan.ColumnForm, *words: Word) -> None:
        self.entries.append(plan.Column(name=name, role=role, form=form, words=len(words)))
        self.words += words

    def take(self, argument: str, role: plan.Role) -> None:
        """A column for each value of an argument, if that was given."""
        call, reader = self.call, FieldReader(self.over, self.call.span(argument))
        if argument in call and not call.each(argument, Value):
            raise call.error(argument, f"`{argument}` is an empty list", "name a field")
        for name, value in _named(call, argument):
            form = form_of(unwrapped(value))
            if (role in _NUMERIC and form == "bytes") or ("never" in role and form == "text"):
                message = f"{name} is not a number, so `{argument}` does not apply to it"
                help = "name one of its members, or hold it with `fixed`"
                raise call.error(argument, message, help, Code.TYPE_MISMATCH)
            is_bits = "never" in role and form == "address"
            self.add(name, role, "number" if is_bits else form, *reader.contents(unwrapped(value)))

    def step(self, walk: Walk) -> Step:
        """A record for each element, and one with no value after the last."""
        call = self.call
        if len(self.words) > MAX_WORDS:
            size, most = 8 * len(self.words), 8 * MAX_WORDS
            message = f"these fields take {size} bytes of each element, and the limit is {most}"
            help = "share them among several Checks, or shorten a string with `text(x, length:)`"
            raise call.error("", message, help, Code.LIMIT)
        fields, label = list(map(Field, self.words)), fields_of(call, "label", self.over)
        step = call.context.step("rimm.walk", over=walk, field=fields, label=label)
        step.compared = ("field",)
        return step


def _named(call: Call, argument: str) -> Iterator[tuple[str, Value]]:
    """Each value of an argument, after what findings call it: its path, or else its source."""
    items, whole = call.each(argument, Value), call.span(argument)
    node = next((x.value for x in call.node.arguments if x.value.span == whole), None)
    spans = [x.span for x in node.items] if isinstance(node, syntax.ListOf) else [whole]
    for number, item in enumerate(items):
        if isinstance(item, FieldValue):
            yield f"`{item.path}`", item
        elif len(spans) == len(items):
            yield f"`{spans[number].one_line}`", item
        else:
            yield f"item {number + 1} of `{whole.one_line}`", item

"""Steps that run a walk."""

from collections.abc import Sequence

from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.steps import Step
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import Field
from rimm_dsl.words import Word


def records(
    context: Context,
    walk: Walk,
    fields: Sequence[Field | Word] = (),
    label: Sequence[Field | Word] = (),
    key: Word | None = None,
) -> Step:
    """One record for each element and no other: its address or `key`, and a word for each field."""
    given = {"field": fields, "label": label, "key": [] if key is None else [key]}
    arguments = {
        name: [x if isinstance(x, Field) else Field(x) for x in items]
        for name, items in given.items()
    }
    return context.step("rimm.walk", over=walk, closing=False, **arguments)

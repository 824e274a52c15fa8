"""A walk as the other view of a primitive that the judge `same` judges."""

from rimm_compiler.library.walks.steps import records
from rimm_compiler.library.walks.values import walk_of
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.lowering.steps import Step

EXTENSION = Extension()


@EXTENSION.converter("view")
def view_of(call: Call, name: str) -> Step:
    """The step that gives a record for each element of the walk `name`, with its address as key."""
    return records(call.context, walk_of(call, name).walk)

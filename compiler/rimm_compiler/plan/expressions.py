"""Numbers that only a scan knows. An expression is a number, or a tuple that names its form."""

from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import Discriminator, SerializeAsAny, Tag
from typing_extensions import TypeAliasType

from rimm_compiler.plan.base import Index, Unsigned
from rimm_dsl.words import Operator

# The kernel base, the CPU that is being measured, and a word that the runtime supplies.
Variable = Literal["base", "cpu", "given"]
# The key of a step's record, and how many records the step gave.
StepFact = Literal["key", "count"]
# A word of a step's record, and whether the record has it.
WordFact = Literal["word", "has"]

_FORMS = {
    **dict.fromkeys(get_args(Variable), "variable"),
    **dict.fromkeys(get_args(Operator), "arithmetic"),
    **dict.fromkeys(get_args(StepFact), "step"),
    **dict.fromkeys(get_args(WordFact), "word"),
    "if": "if",
}


def _form_of(expression: object) -> str | None:
    """Trying each form in turn would take time exponential in an expression's depth."""
    if isinstance(expression, (tuple, list)) and expression and isinstance(expression[0], str):
        return _FORMS.get(expression[0])
    return "number"


_Forms: TypeAlias = (
    Annotated[Unsigned, Tag("number")]
    | Annotated[tuple[Variable], Tag("variable")]
    | Annotated[tuple[Operator, "Expression", "Expression"], Tag("arithmetic")]
    | Annotated[tuple[Literal["if"], "Expression", "Expression", "Expression"], Tag("if")]
    | Annotated[tuple[WordFact, Index, Index], Tag("word")]
    | Annotated[tuple[StepFact, Index], Tag("step")]
)
# Tuples and numbers are written as they are, which is quicker than finding each one's form again.
_Tagged: TypeAlias = SerializeAsAny[Annotated[_Forms, Discriminator(_form_of)]]
Expression = TypeAliasType("Expression", "_Tagged")

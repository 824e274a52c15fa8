"""The `message` of a Check: its author's words for a finding, which the runtime fills in."""

import re

from rimm_compiler.lowering.clauses import Clauses
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError, choose_from

PLACEHOLDERS = ("label", "found", "expected", "address", "symbol", "owner", "cpu")
# Each of up to 1,000 findings carries a copy.
MAX_LENGTH = 500
_BRACES = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")


def message_of(clauses: Clauses) -> str | None:
    template = clauses.string("message")
    for clause in clauses.all("message"):
        span = clause.value.span
        with clauses.context.attempt(span):
            if len(template) > MAX_LENGTH:
                problem = f"`message` has more than the limit of {MAX_LENGTH} characters"
                raise SourceError(Code.LIMIT, problem, span, help="put the rest in `description`")
            for match in _BRACES.finditer(template):
                if len(match[0]) == 1:
                    help = f"write `{match[0] * 2}` for the brace itself"
                    raise SourceError(
                        Code.BAD_VALUE, f"this `{match[0]}` has no partner", span, help=help
                    )
                if match[1] is not None and match[1] not in PLACEHOLDERS:
                    problem = f"a finding has no `{match[1]}` to put into its message"
                    help = choose_from(match[1], PLACEHOLDERS)
                    raise SourceError(Code.BAD_VALUE, problem, span, help=help)
    return template or None

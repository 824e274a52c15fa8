"""The `given` clauses of a test, which set its scene in the lab's guest."""

import hashlib
import re

from rimm_compiler import plan
from rimm_compiler.lowering.clauses import Clauses
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.files import pack_file
from rimm_dsl import syntax, values
from rimm_dsl.clauses import GIVENS
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError, choose_from
from rimm_dsl.source import Span
from rimm_dsl.text import portable

MAX_COMMAND_BYTES = 32 << 10
MAX_FILE_BYTES = 2 << 20


def lower_given(clauses: Clauses, clause: syntax.Given) -> plan.Given:
    kind, span = clause.kind.text, clause.value.span
    if kind not in GIVENS:
        message, help = f"a test cannot be given a `{kind}`", choose_from(kind, GIVENS)
        raise SourceError(Code.UNKNOWN_CLAUSE, message, clause.kind.span, help=help)
    text = clauses.typed(clause.value, [values.String], f"`given {kind}`").value
    if kind == "file":
        return _file(clauses.context, text, span)
    if kind == "run":
        return _command(text, span)
    if not re.fullmatch(r"\w[\w-]{0,54}", text, re.ASCII):
        raise SourceError(Code.BAD_VALUE, "this cannot be a module's name", span)
    return plan.Given(module=text)


def _command(text: str, span: Span) -> plan.Given:
    if not text.strip() or "\0" in text:
        raise SourceError(Code.BAD_VALUE, "a command cannot be empty, or hold a zero byte", span)
    if len(text.encode()) > MAX_COMMAND_BYTES:
        message = f"this command is over the limit of {MAX_COMMAND_BYTES >> 10} KiB"
        raise SourceError(Code.LIMIT, message, span, help="put it in a script, with `given file`")
    return plan.Given(run=text)


def _file(context: Context, name: str, span: Span) -> plan.Given:
    if not plan.is_scene_path(name):
        message = "a test can be given only a file that lies beside or below this one"
        help = "write its path from here, with no part that starts with a dot"
        raise SourceError(Code.BAD_VALUE, message, span, help=help)
    content = portable(pack_file(context, span, name))
    if len(content) > MAX_FILE_BYTES:
        message = f"`{name}` is over the limit of {MAX_FILE_BYTES >> 20} MiB for a test's file"
        raise SourceError(Code.LIMIT, message, span, help="make it in the guest, with `given run`")
    section = f"given/{hashlib.sha256(content).hexdigest()}"
    context.add_section(section, content)
    return plan.Given(file=name, section=section)

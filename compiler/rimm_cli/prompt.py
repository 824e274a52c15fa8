"""The prompt of `rimm eval`. Without a terminal, it reads its lines from standard input."""

import json
import re
import sys
from collections.abc import Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.lexers import PygmentsLexer

import rimmkit
from rimm_cli.output import err, print_diagnostic, print_error
from rimm_cli.views.values import show_source, show_value
from rimm_dsl.diagnostics import CompileError
from rimm_dsl.highlight import RimmLexer
from rimm_dsl.text import plain, text_of

_HELP = """\
Type an expression, and press Tab to complete a word. Ctrl-D leaves.
  @init_task --field task_struct.comm           fields of the object at an address
  list(@modules, link: module.list)             a walk, as rows; it takes --field too
  let tasks = ...   import linux-hidden as h    names for later lines"""
_DEFINITION = re.compile(r"(let|export|param|import|check|trigger|test)\s+[\w\"]")
# A string is passed over whole, as it may hold the option's name.
_FIELD = re.compile(r'"(?:\\.|[^"\\])*"|(\s--field[\s=])')


class _LineDropped(Exception):
    """Ctrl-C. A `KeyboardInterrupt` is a signal to end, which must let go of the node."""


class _Completer(Completer):
    def __init__(self, evaluator: rimmkit.Evaluator) -> None:
        self._evaluator = evaluator

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        for found in self._evaluator.complete(document.text_before_cursor):
            yield Completion(plain(found.text), -found.replaces, display_meta=plain(found.detail))


def converse(evaluator: rimmkit.Evaluator, as_json: bool) -> int:
    """A mistake ends nothing. The status is 2 if there was one, unless it was typed."""
    show_source(evaluator.node)
    is_typed, status = sys.stdin.isatty(), 0
    lines = _typed(evaluator) if is_typed else _piped()
    for line in filter(None, map(str.strip, lines)):
        if line in ("exit", "quit"):
            break
        try:
            status = max(status, _answer(evaluator, line, as_json))
        except CompileError as error:
            status = 2
            for diagnostic in error.diagnostics:
                print_diagnostic(diagnostic)
        except rimmkit.RimmError as error:
            if not evaluator.is_connected:
                raise
            status = 2
            print_error(error)
        sys.stdout.flush()
    return 0 if is_typed else status


def _piped() -> list[str]:
    return text_of(sys.stdin.buffer.read(), "replace").split("\n")


def _typed(evaluator: rimmkit.Evaluator) -> Iterator[str]:
    err.print(_HELP, style="dim")
    session = PromptSession[str](
        "rimm> ",
        completer=_Completer(evaluator),
        complete_while_typing=False,
        lexer=PygmentsLexer(RimmLexer),
        interrupt_exception=_LineDropped,
    )
    while True:
        try:
            yield session.prompt()
        except _LineDropped:
            continue
        except EOFError:
            return


def _answer(evaluator: rimmkit.Evaluator, line: str, as_json: bool) -> int:
    if line in ("help", "?"):
        err.print(_HELP, style="dim")
    elif _DEFINITION.match(line):
        evaluator.define(line)
    elif not line.startswith("#"):
        cuts = [match.span() for match in _FIELD.finditer(line) if match[1]]
        edges = [0, *(edge for cut in cuts for edge in cut), len(line)]
        expression, *fields = (line[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
        result = evaluator.eval(expression, fields)
        if as_json:
            print(json.dumps(result.to_json()))
        else:
            show_value(result)
        return result.exit_status
    return 0

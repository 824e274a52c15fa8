"""Terminal output. Results go to standard output; progress and errors to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from rich.console import Console
from rich.text import Text

import rimmkit
from rimm_dsl.errors import RimmError
from rimm_dsl.text import plain

if TYPE_CHECKING:
    from rich.table import Table

    from rimm_dsl.diagnostics import Diagnostic

out = Console(markup=False, highlight=False, emoji=False)
err = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_ROLES = {"error": "bold red", "warning": "bold yellow", "strong": "bold", "margin": "bold blue"}


def quoted(text: str) -> str:
    """A message that may span lines. A bar marks each further line as a part of the first."""
    return "\n  | ".join(map(plain, text.rstrip("\n").split("\n")))


def one_line(text: str, width: int = 0) -> str:
    """A publisher's text, unable to pass for further lines of ours."""
    text = plain(" ".join(text.split()))
    return f"{text[: width - 1]}…" if 0 < width < len(text) else text


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say(*lines: str) -> None:
    for line in lines:
        print(plain(line))


def print_columns(rows: Iterable[Sequence[str]]) -> None:
    """Aligned plain text, which stays quick for thousands of rows."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_table(table: "Table") -> None:
    """A pipe has no width to fold names to."""
    console = out if out.is_terminal else Console(width=10_000, color_system=None)
    console.print(table)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def progress(message: str) -> None:
    err.print(plain(message), style="dim")


def notify(text: str) -> None:
    err.print(quoted(f"note: {text}"), style="yellow")


def print_diagnostic(diagnostic: "Diagnostic") -> None:
    pieces = ((text, _ROLES.get(role, "")) for text, role in diagnostic.pieces())
    err.print(Text.assemble(*pieces))


TERMINAL = rimmkit.Listener(progress, notify, print_diagnostic)


def print_error(error: RimmError) -> None:
    err.print(Text.assemble(("error: ", "bold red"), quoted(error.cause)))
    if error.cure:
        err.print(Text.assemble(("help: ", "bold cyan"), quoted(error.cure)))


def fail(error: RimmError, as_json: bool = False) -> NoReturn:
    """Exit 2. With `--json`, standard output still gets its one document."""
    print_error(error)
    if as_json:
        with suppress(RimmError):
            print_json({"error": {"kind": error.kind, "cause": error.cause, "cure": error.cure}})
            sys.stdout.flush()
    sys.exit(2)

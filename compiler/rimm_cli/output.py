"""Terminal output. Results go to standard output; progress and errors to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NoReturn

from rich.console import Console
from rich.text import Text

from rimm_dsl.errors import RimmError

out = Console(markup=False, highlight=False, emoji=False)
err = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def plain(text: str) -> str:
    """Any text as part of one line. Control characters, newlines too, are shown and not obeyed."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    """A message that may span lines. A bar marks each further line as a part of the first."""
    return "\n  | ".join(map(plain, text.rstrip("\n").split("\n")))


def say(*lines: str) -> None:
    for line in lines:
        print(plain(line))


def one_line(text: str, width: int = 0) -> str:
    """A publisher's text, unable to pass for further lines of ours."""
    text = plain(" ".join(text.split()))
    return f"{text[: width - 1]}…" if 0 < width < len(text) else text


def notify(text: str) -> None:
    err.print(quoted(f"note: {text}"), style="yellow")


def print_columns(rows: Iterable[Sequence[str]]) -> None:
    """Aligned plain text, which stays quick for thousands of rows."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def progress(message: str) -> None:
    err.print(plain(message), style="dim")


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def fail(cause: str, cure: str = "") -> NoReturn:
    """Exit 2. With `--json`, standard output still gets its one document."""
    err.print(Text.assemble(("error: ", "bold red"), quoted(cause)))
    if cure:
        err.print(Text.assemble(("help: ", "bold cyan"), quoted(cure)))
    if "--json" in sys.argv:
        with suppress(RimmError):
            print_json({"error": {"cause": cause, "cure": cure}})
            sys.stdout.flush()
    sys.exit(2)

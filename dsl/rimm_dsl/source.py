"""Source files, and places in them."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from rimm_dsl.text import tidy

MAX_SOURCE_BYTES = 4 << 20


class Source:
    """The text of one file, without a byte-order mark and with `\\n` for every line ending."""

    def __init__(self, text: str, name: str = "<input>") -> None:
        self.text = tidy(text)
        self.name = name

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of a character, both counted from 1."""
        line = bisect_right(self._starts, offset)
        return line, offset - self._starts[line - 1] + 1

    def offset(self, line: int, column: int) -> int:
        """The inverse of `position`, clamped to the text."""
        line = min(max(line, 1), len(self.lines))
        return self._starts[line - 1] + min(max(column - 1, 0), len(self.lines[line - 1]))


class Span:
    """The characters of `source` from `start` up to, and not including, `end`."""

    __slots__ = ("end", "source", "start")

    def __init__(self, source: Source, start: int, end: int) -> None:
        self.source = source
        self.start = start
        self.end = end

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def one_line(self) -> str:
        """The text with its line breaks folded, for quoting in a message."""
        return " ".join(self.text.split())

    def to(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)

    def __repr__(self) -> str:
        line, column = self.source.position(self.start)
        return f"{self.source.name}:{line}:{column}"


@dataclass(frozen=True, slots=True)
class Token:
    """`kind` is a terminal of the grammar, or the text itself for punctuation."""

    kind: str
    text: str
    span: Span

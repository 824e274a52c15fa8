"""Diagnostics: what is wrong, where, and how to mend it."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from rimm_dsl.codes import Code
from rimm_dsl.errors import RimmError
from rimm_dsl.source import Span

_SHOWN_COLUMNS = 160


@dataclass(frozen=True)
class Label:
    span: Span
    text: str = ""


@dataclass(frozen=True)
class Diagnostic:
    """The first label is the place of the fault; the others explain it."""

    code: Code
    message: str
    labels: tuple[Label, ...]
    help: str = ""
    notes: tuple[str, ...] = ()

    @property
    def severity(self) -> str:
        return self.code.severity

    @property
    def span(self) -> Span:
        return self.labels[0].span

    def noting(self, note: str) -> "Diagnostic":
        return replace(self, notes=(*self.notes, note))

    def to_json(self) -> dict[str, object]:
        return {
            "severity": self.severity,
            "code": self.code.number,
            "name": self.code.slug,
            "message": self.message,
            **_place(self.span),
            "labels": [{**_place(label.span), "text": label.text} for label in self.labels],
            "help": self.help,
            "notes": list(self.notes),
        }

    def pieces(self) -> Iterator[tuple[str, str]]:
        """The rendering as pairs of text and role: a severity, `strong`, `margin` or nothing."""
        width = max(len(str(x.span.source.position(x.span.start)[0])) for x in self.labels)
        pad = " " * width
        yield f"{self.severity}[{self.code.number}]", self.severity
        yield ": " + "\n  ".join(map(_visible, self.message.split("\n"))) + "\n", "strong"
        previous = None
        for index, label in enumerate(self.labels):
            source = label.span.source
            line = source.position(label.span.start)[0]
            if previous is None or previous[0] is not source:
                yield f"{pad}{':::' if index else '-->'} ", "margin"
                yield f"{_visible(repr(label.span))}\n", ""
                yield f"{pad} |\n", "margin"
            text, indent, length = _excerpt(label.span)
            if previous != (source, line):
                yield f"{line:>{width}} |", "margin"
                yield f" {text}".rstrip() + "\n", ""
            marks = f"{' ' * indent}{('-' if index else '^') * length} {_visible(label.text)}"
            yield f"{pad} | ", "margin"
            yield f"{marks.rstrip()}\n", "margin" if index else self.severity
            previous = (source, line)
        for kind, text in (*(("note", note) for note in self.notes), ("help", self.help)):
            if text:
                yield f"{pad} = ", "margin"
                yield f"{kind}: ", "strong"
                yield f"\n{pad}         ".join(map(_visible, text.split("\n"))) + "\n", ""

    def __str__(self) -> str:
        return "".join(text for text, _ in self.pieces())


def _place(span: Span) -> dict[str, object]:
    line, column = span.source.position(span.start)
    end_line, end_column = span.source.position(span.end)
    return {
        "file": span.source.name,
        "line": line,
        "column": column,
        "end_line": end_line,
        "end_column": end_column,
    }


def _visible(text: str) -> str:
    text = text.replace("\t", "    ")
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _excerpt(span: Span) -> tuple[str, int, int]:
    """The span's first line, cut to a readable width, and where the span lies in it."""
    number, column = span.source.position(span.start)
    line, start = span.source.lines[number - 1], column - 1
    left = 0 if start < _SHOWN_COLUMNS - 20 else start - 40
    right = left + _SHOWN_COLUMNS
    before = ("..." if left else "") + _visible(line[left:start])
    inside = _visible(line[start : min(start + span.end - span.start, right)])
    after = _visible(line[start:right]) + ("..." if len(line) > right else "")
    return before + after, len(before), max(len(inside), 1)


class SourceError(Exception):
    """Abandons one definition. The caller records the diagnostic and goes on to the next."""

    def __init__(
        self,
        code: Code,
        message: str,
        span: Span,
        label: str = "",
        *,
        help: str = "",
        also: Iterable[Label] = (),
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.span = span
        self._labels = (Label(span, label), *also)
        self._help = help

    def advice(self) -> str:
        return self._help

    def leaving(self, function: Span, call: Span) -> None:
        """If this arose in the function, also show the call, whose arguments may be the cause."""
        last = self._labels[-1].span
        if last.source is function.source and function.start <= last.start < function.end:
            self._labels += (Label(call, "in this call"),)

    @cached_property
    def diagnostic(self) -> Diagnostic:
        return Diagnostic(self.code, self.message, self._labels, self.advice())


class Missing(SourceError):
    """Something that this kernel lacks: `has` is false of it, and `first` passes over it."""

    def advice(self) -> str:
        return super().advice() or "if only some kernels have it, add `when has(...)`"


class Undecided(Exception):
    """The answer depends on a kernel, and none was given. Nothing is reported."""


class CompileError(RimmError):
    """Raised by the Python API when the source has errors."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__("\n".join(map(str, self.diagnostics)).rstrip())


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)


def in_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """By place, and each once: a loop or a shared `let` meets the same fault many times."""
    unique: dict[tuple[str, int, str, str], Diagnostic] = {}
    for found in diagnostics:
        key = (found.span.source.name, found.span.start, found.code.number, found.message)
        unique.setdefault(key, found)
    return [unique[key] for key in sorted(unique)]


def either(words: Iterable[str], joint: str = "or") -> str:
    *rest, last = words
    return f"{', '.join(rest)} {joint} {last}" if rest else last


def did_you_mean(name: str, candidates: Iterable[str], otherwise: str = "") -> str:
    """A help line that offers the nearest candidates, or `otherwise` if none is near."""
    by_case = {candidate.lower(): candidate for candidate in candidates if candidate != name}
    near = difflib.get_close_matches(name.lower()[:100], by_case, n=3, cutoff=0.66)
    return f"did you mean {either(f'`{by_case[word]}`' for word in near)}?" if near else otherwise


def choose_from(name: str, choices: Iterable[str]) -> str:
    """A help line for a closed set: the nearest choice, or else all of them."""
    choices = list(choices)
    listed = f"use {either(f'`{choice}`' for choice in choices)}" if choices else ""
    return did_you_mean(name, choices, listed)

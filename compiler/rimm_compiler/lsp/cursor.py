"""What surrounds a place in a file. It is read from tokens, as code being typed rarely parses."""

import re
from dataclasses import dataclass

from rimm_dsl.clauses import CLAUSES
from rimm_dsl.lexer import tokenize
from rimm_dsl.source import Source, Span, Token

_SYMBOL = re.compile(r'@(?:(?P<module>\w+|"[^"]*")::)?(?P<name>"[^"]*"?|\w*)$')
_PATH = re.compile(r"(?P<owner>(?:[A-Za-z_]\w*(?:\[\w+\])*\.)*)(?P<name>\w*)$")
_LOOK_BACK = 512


@dataclass(frozen=True)
class Call:
    name: str
    after: str
    """The word before it, which tells a primitive or a tamper from a function."""
    position: int
    label: str
    """The name of the argument that the cursor is in, if it has one."""


@dataclass(frozen=True)
class Cursor:
    span: Span
    """The word that ends at the cursor, without its `@`, module or owner."""
    symbol: bool
    owner: str
    """What stands before the word's `.`, or before a symbol's `::`."""
    line: tuple[str, ...]
    """The earlier tokens of the same clause or line."""
    block: str
    call: Call | None

    @property
    def word(self) -> str:
        return self.span.text.strip('"')

    @property
    def path(self) -> str:
        return f"{self.owner}.{self.word}" if self.owner else self.word

    @property
    def previous(self) -> str:
        return self.line[-1] if self.line else ""


def _call(tokens: list[Token], opening: int) -> Call | None:
    start = opening - 1
    if start < 0 or tokens[start].kind != "NAME":
        return None
    start -= 2 * (start >= 2 and tokens[start - 1].text == ".")
    position, label, depth = 0, "", 0
    for before, token in zip(tokens[opening:], tokens[opening + 1 :], strict=False):
        depth += (token.text in ("(", "[")) - (token.text in (")", "]"))
        if depth == 0 and token.text == ",":
            position, label = position + 1, ""
        elif depth == 0 and token.text == ":":
            label = before.text
    name = "".join(token.text for token in tokens[start:opening])
    return Call(name, tokens[start - 1].text if start else "", position, label)


def cursor_at(source: Source, offset: int) -> Cursor | None:
    """None inside a comment or a string."""
    left = max(source.text.rfind("\n", 0, offset) + 1, offset - _LOOK_BACK)
    symbol = _SYMBOL.search(source.text, left, offset)
    match = symbol or _PATH.search(source.text, left, offset)
    assert match
    tokens = [token for token in tokenize(source) if token.span.start < match.start()]
    if tokens and (last := tokens[-1]).kind in ("COMMENT", "STRING", "OPEN_STRING"):  # noqa: SIM102
        if last.span.end + (last.kind != "STRING") > match.start():
            return None
    tokens = [token for token in tokens if token.kind != "COMMENT"]

    block, opened, line_start = "", list[int](), 0
    for index, token in enumerate(tokens):
        if token.text in ("{", "}"):
            keyword = tokens[index - 2].text if token.text == "{" and index >= 2 else ""
            block, opened, line_start = keyword * (keyword in CLAUSES), [], index + 1
        elif token.text in ("(", "["):
            opened.append(index)
        elif token.text in (")", "]"):
            del opened[-1:]
        following = tokens[index + 1].span.start if index + 1 < len(tokens) else match.start()
        if not opened and "\n" in source.text[token.span.end : following]:
            line_start = index + 1
    calls = (_call(tokens, index) for index in reversed(opened) if tokens[index].text == "(")
    owner = (match["module"] or "").strip('"') if symbol else match["owner"].rstrip(".")
    return Cursor(
        span=Span(source, match.start("name"), offset),
        symbol=bool(symbol),
        owner=owner,
        line=tuple(token.text for token in tokens[line_start:]),
        block=block,
        call=next(calls, None),
    )


def word_at(source: Source, offset: int) -> Cursor | None:
    """As at the end of the word that `offset` is in."""
    words = ("NAME", "PACK_NAME", "SYMBOL")
    for token in tokenize(source):
        if token.kind in words and token.span.start <= offset <= token.span.end:
            return cursor_at(source, token.span.end)
    return None

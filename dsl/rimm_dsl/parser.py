"""Tokens to a syntax tree, with an error for each definition that does not parse."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import Any

import lark

from rimm_dsl import syntax
from rimm_dsl.builder import Builder
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Diagnostic, Label, SourceError, did_you_mean, either
from rimm_dsl.lexer import MAX_TOKENS, tokenize
from rimm_dsl.source import MAX_SOURCE_BYTES, Source, Span, Token

MAX_NESTING = 64
MAX_CHECKS = 100_000
MAX_SYNTAX_ERRORS = 50
ITEM_KEYWORDS = ("check", "trigger", "test", "let", "export", "param", "import", "for")
CLOSERS = {"(": ")", "[": "]", "{": "}"}

_CHECK = re.compile(r"^check \S++ \{", re.MULTILINE)
_TERMINALS = {"NAME": "a name", "STRING": "a string", "PACK_NAME": "a pack's name"}
_ADVICE = {
    ";": "clauses need no separator",
    "'": 'strings take double quotes: "text"',
    "&&": "write `and`",
    "!": "write `not`",
    "@": 'a symbol is `@name`, or `@"name.cold"` for an odd one',
    "/": "a comment starts with `#`",
    "=": "a clause takes its value with no `=`, and an argument is named with `name: value`",
    ":": "a clause takes its value with no colon",
}


@dataclass(frozen=True)
class Parsed:
    """`tree` holds the definitions that parsed, even when others did not."""

    tree: syntax.File
    diagnostics: list[Diagnostic]


class _NoLexer(lark.lexer.Lexer):
    """Tokens are fed one at a time, since what a word means depends on the parser's state."""

    def __init__(self, _: object) -> None:
        pass

    def lex(self, *_: Any) -> Iterator[lark.Token]:
        return iter(())


@cache
def _grammar() -> tuple[lark.Lark, dict[str, str]]:
    """The parser, and the terminal that each keyword or mark stands for."""
    parser = lark.Lark(
        files("rimm_dsl").joinpath("grammar.lark").read_text(encoding="utf-8"),
        start="file",
        parser="lalr",
        lexer=_NoLexer,
        keep_all_tokens=True,
        maybe_placeholders=False,
        transformer=Builder(),
    )
    return parser, {terminal.pattern.value: terminal.name for terminal in parser.terminals}


def parse_source(source: Source) -> Parsed:
    whole = Span(source, 0, len(source.text))
    nothing = syntax.File(span=whole, items=())
    if len(source.text) > MAX_SOURCE_BYTES:
        return Parsed(nothing, [too_large(source.name).diagnostic])
    # The compiler counts after unrolling loops. This spares parsing what is surely too long.
    if surplus := next(islice(_CHECK.finditer(source.text), MAX_CHECKS, None), None):
        message = f"there are more than the limit of {MAX_CHECKS:,} Checks"
        label = Label(Span(source, *surplus.span()))
        return Parsed(nothing, [Diagnostic(Code.LIMIT, message, (label,))])
    everything = tokenize(source)
    if len(everything) > MAX_TOKENS:
        message = f"this file has more than the limit of {MAX_TOKENS:,} tokens"
        error = SourceError(Code.LIMIT, message, Span(source, 0, 0), help="split it")
        return Parsed(nothing, [error.diagnostic])
    tokens = [token for token in everything if token.kind != "COMMENT"]
    comments = [syntax.Word(span=t.span, text=t.text) for t in everything if t.kind == "COMMENT"]
    diagnostics: list[Diagnostic] = []
    try:
        items = _parse(tokens)
    except SourceError as error:
        items, diagnostics = _recover(tokens, error.diagnostic)
    return Parsed(syntax.File(span=whole, items=items, comments=tuple(comments)), diagnostics)


def parse_expression(source: Source) -> syntax.Expression:
    """One expression that stands alone. Raises `SourceError` if the text is anything else."""
    if len(source.text) > MAX_SOURCE_BYTES:
        raise too_large(source.name)
    tokens = [token for token in tokenize(source) if token.kind != "COMMENT"]
    match _parse([*tokenize(Source("let _ =")), *tokens]) if tokens else ():
        case (syntax.Let(value=expression),):
            return expression
    raise SourceError(Code.SYNTAX, "expected one expression", Span(source, 0, len(source.text)))


def too_large(name: str) -> SourceError:
    message = "this file is larger than the limit of 4 MiB"
    return SourceError(Code.LIMIT, message, Span(Source("", name), 0, 0), help="split it")


def _recover(
    tokens: list[Token], first: Diagnostic
) -> tuple[tuple[syntax.Item, ...], list[Diagnostic]]:
    """Parse again, in pieces that start at a keyword in the first column."""
    text = first.span.source.text
    starts = [
        index
        for index, token in enumerate(tokens)
        if index
        and text[token.span.start - 1] == "\n"
        and (token.text in ITEM_KEYWORDS or (token.kind, tokens[index - 1].kind) == ("NAME", "}"))
    ]
    items: list[syntax.Item] = []
    found: list[Diagnostic] = []
    for start, end in zip([0, *starts], [*starts, len(tokens)], strict=True):
        try:
            items.extend(_parse(tokens[start:end]))
        except SourceError as error:
            found.append(error.diagnostic)
            if len(found) == MAX_SYNTAX_ERRORS:
                break
    return tuple(items), found or [first]


def _parse(tokens: list[Token]) -> tuple[syntax.Item, ...]:
    if not tokens:
        return ()
    parser, terminals = _grammar()
    state = parser.parse_interactive("").parser_state
    stack, table = state.state_stack, state.parse_conf.states
    opened: list[Token] = []
    end = tokens[-1].span
    for index, token in enumerate([*tokens, Token("$END", "", Span(end.source, end.end, end.end))]):
        kind = terminals.get(token.text, token.kind) if token.kind != "PACK_NAME" else token.kind
        if token.kind == "NAME" and kind != "NAME":
            names_argument = index + 1 < len(tokens) and tokens[index + 1].kind == ":"
            if names_argument or not _accepts(kind, stack, table):
                kind = "NAME"
        try:
            items = state.feed_token(lark.Token(kind, token.span), is_end=kind == "$END")
        except lark.UnexpectedToken:
            expected = {x for x in table[stack[-1]] if x.isupper() and _accepts(x, stack, table)}
            raise _unexpected(
                token, tokens[index - 1] if index else None, expected, opened
            ) from None
        if token.kind in CLOSERS:
            opened.append(token)
            if len(opened) > MAX_NESTING:
                raise _too_deep(token.span)
        elif token.kind in (")", "]", "}"):
            opened.pop()
    for item in items:
        _limit_depth(item)
    return tuple(items)


def _accepts(terminal: str, stack: list[Any], table: Any) -> bool:
    """Whether `terminal` could come next. An LALR state alone lists too many."""
    states = list(stack)
    while terminal in table[states[-1]]:
        action, rule = table[states[-1]][terminal]
        if action.name == "Shift" or rule.origin.name == "file":
            return True
        del states[len(states) - len(rule.expansion) :]
        states.append(table[states[-1]][rule.origin.name][1])
    return False


def _unexpected(
    token: Token, previous: Token | None, expected: set[str], opened: list[Token]
) -> SourceError:
    if token.kind == "RUNAWAY":
        return _too_deep(token.span)
    if token.kind == "OPEN_STRING":
        help = 'close it on the same line, or use """ for text of several lines'
        return SourceError(Code.BAD_LITERAL, "this string never ends", token.span, help=help)
    spelling = {name: text for text, name in _grammar()[1].items()}
    words = sorted(spelling[name] for name in expected if name in spelling)
    help = _ADVICE.get(token.text, "")
    if "NUMBER" in expected:
        wanted = "a value"
    elif "CHECK" in expected:
        wanted = "a definition"
        listed = f"a definition starts with {either(f'`{word}`' for word in ITEM_KEYWORDS)}"
        help = help or did_you_mean(token.text, ITEM_KEYWORDS, listed)
    elif {"NAME", "RBRACE"} <= expected:
        wanted = "a clause or `}`"
    else:
        if "PLUS" in expected:
            words = [w for w in words if w in (",", ")", "]", "{", "then", "else", "for", "on")]
        names = [text for name, text in _TERMINALS.items() if name in expected]
        wanted = either([*names, *(f"`{word}`" for word in words)] or ["something else"])
    also = []
    if opened and (token.kind in ("$END", ")", "]", "}") or opened[-1].kind != "{"):
        also = [Label(opened[-1].span, f"this `{opened[-1].text}` is still open")]
    if token.kind == "$END" and previous:
        message, span = f"expected {wanted} after `{previous.text[:40]}`", previous.span
    else:
        message, span = f"expected {wanted}, found `{token.text[:40]}`", token.span
    return SourceError(Code.SYNTAX, message, span, help=help, also=also)


def _too_deep(span: Span) -> SourceError:
    message = f"this is nested deeper than the limit of {MAX_NESTING}"
    return SourceError(Code.LIMIT, message, span, help="name its parts with `let`")


def _limit_depth(item: syntax.Item) -> None:
    """Bound the nesting that needs no brackets, such as `not not ...` and `a.b.c ...`."""
    nesting = (syntax.Unary, syntax.Conditional, syntax.Member, syntax.Index)
    pending: list[tuple[syntax.Node, int]] = [(item, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_NESTING:
            raise _too_deep(node.span)
        depth += type(node) in nesting
        pending.extend((child, depth) for child in node.children())

"""Text to tokens. Comments are tokens too, so that the formatter can keep them."""

import re

from rimm_dsl.source import Source, Span, Token

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_WORD = r"[A-Za-z_][A-Za-z0-9_]*+"
_TOKEN = re.compile(
    rf"""\s*+(?:
      (?P<NAME>{_WORD})
    | (?P<COMMENT>\#[^\n]*+)
    | (?P<NUMBER>[0-9]\w*+(?:\.[0-9]\w*+)?%?)
    | (?P<STRING>"{{3}}(?s:(?!"{{3}})[^\\]|\\.)*+"{{3}}|(?!"{{3}}){_STRING})
    | (?P<SYMBOL>@(?:{_WORD}|{_STRING})(?:::(?:{_WORD}|{_STRING}))?)
    | (?P<MARK>\.\.|[=!<>]=|<<|>>|[-+*/%&|^~<>=.,:(){{}}\[\]])
    | (?P<OPEN_STRING>@?"[^\n]*+)
    | (?P<INVALID>&&|\S)
    )""",
    re.VERBOSE,
)
_PACK_NAME = re.compile(r"\s*+(?P<PACK_NAME>[A-Za-z0-9_][A-Za-z0-9_/-]*+)")
_NESTS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_UNBRACKETED = {"-", "~", "not", "."}
# Far deeper than the parser accepts, so what follows need not be read.
_RUNAWAY_DEPTH = 8192
# Twelve for each of the most Checks. A file of one-byte tokens would need gigabytes as a tree.
MAX_TOKENS = 1_200_000


def tokenize(source: Source) -> list[Token]:
    """Never fails: what is no token becomes `INVALID` or `OPEN_STRING`.

    Text that nests without end stops at a `RUNAWAY`, and any text one past `MAX_TOKENS`.
    """
    tokens: list[Token] = []
    text, position, depth = source.text, 0, 0
    importing, brackets, run = False, 0, 0
    while match := (importing and _PACK_NAME.match(text, position)) or _TOKEN.match(text, position):
        kind = match.lastgroup or ""
        word, position = match[kind], match.end()
        depth += (word in ("(", "[")) - (word in (")", "]"))
        is_member = kind == "NAME" and bool(tokens) and tokens[-1].text == "."
        importing = word == "import" and depth <= 0 and not is_member
        span = Span(source, match.start(kind), position)
        tokens.append(Token(word if kind == "MARK" else kind, word, span))
        brackets = max(0, brackets + _NESTS.get(word, 0))
        run = run + 1 if word in _UNBRACKETED or is_member else 0
        if brackets + run > _RUNAWAY_DEPTH:
            return [*tokens, Token("RUNAWAY", "", span)]
        if len(tokens) > MAX_TOKENS:
            break
    return tokens

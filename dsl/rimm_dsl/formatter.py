"""The one layout of a `.rimm` file.

Only the space between tokens changes, so meaning and comments cannot be lost. The author chooses
where a long expression breaks; the formatter chooses everything else.
"""

from dataclasses import dataclass, field
from itertools import groupby

from rimm_dsl import syntax
from rimm_dsl.diagnostics import CompileError
from rimm_dsl.lexer import tokenize
from rimm_dsl.parser import CLOSERS, parse_source
from rimm_dsl.source import Source, Token

INDENT = "  "


@dataclass
class _Roles:
    """What the tree says about tokens, by their offsets."""

    starts: set[int] = field(default_factory=set)  # of a definition or a clause
    tight_after: set[int] = field(default_factory=set)  # where no space follows
    inline: set[int] = field(default_factory=set)  # the ends of blocks that stay on one line

    @classmethod
    def of(cls, tree: syntax.File) -> "_Roles":
        roles = cls()
        for node in tree.walk():
            match node:
                case syntax.Block() if len(node.clauses) < 2 and "\n" not in node.span.text:
                    roles.inline.add(node.span.end)
                    roles.starts.add(node.span.start)
                case syntax.Block():
                    roles.starts |= {part.span.start for part in (node, *node.clauses)}
                case syntax.Function():
                    roles.starts.add(node.span.start)
                    roles.tight_after.add(node.name.span.end)
                case syntax.Item():
                    roles.starts.add(node.span.start)
                case syntax.Call():
                    roles.tight_after.add(node.function.span.end)
                case syntax.Index():
                    roles.tight_after.add(node.owner.span.end)
                case syntax.Unary() if node.operator.text != "not":
                    roles.tight_after.add(node.operator.span.end)
        return roles


@dataclass
class _Line:
    depth: int
    code: str = ""
    comment: str = ""


def format_source(source: Source) -> str:
    """Raises `CompileError` if the text does not parse."""
    parsed = parse_source(source)
    if parsed.diagnostics:
        raise CompileError(parsed.diagnostics)
    lines = _lay_out(tokenize(source), _Roles.of(parsed.tree), source.text)
    return "".join(f"{line}\n" for line in _align_comments(lines))


def _lay_out(tokens: list[Token], roles: _Roles, text: str) -> list[_Line]:
    lines: list[_Line] = []
    opened: list[tuple[str, int]] = []  # each open bracket, and the depth of its line
    block_ended = False
    for previous, token, code in zip([None, *tokens], tokens, _next_code(tokens), strict=False):
        breaks = text.count("\n", previous.span.end, token.span.start) if previous else 1
        ends_block = token.kind == "}" and token.span.end not in roles.inline
        if token.span.start in roles.starts or ends_block:
            breaks = max(breaks, 1)
        elif token.kind in ("{", ",", ":") and not lines[-1].comment:
            breaks = 0
        if previous and breaks:
            if token.kind in (")", "]", "}") or lines[-1].code.endswith(("{", "(", "[")):
                breaks = 1
            elif block_ended:
                breaks = 2
            block_ended = False
            lines += [_Line(0)] * (breaks > 1)
        if breaks:
            lines.append(_Line(_depth(token, code, opened, roles)))

        line = lines[-1]
        if token.kind == "COMMENT":
            line.comment = token.text.rstrip()
        else:
            spaced = line.code and previous and _spaced(previous, token, roles)
            line.code += f" {token.text}" if spaced else token.text
        if token.kind == "{":
            opened.append(("{", opened[-1][1] + 1 if opened else 0))
        elif token.kind in CLOSERS:
            opened.append((token.kind, line.depth))
        elif token.kind in CLOSERS.values():
            opened.pop()
        block_ended |= ends_block
    return lines


def _next_code(tokens: list[Token]) -> list[Token | None]:
    """For each token, the first from there on that is not a comment."""
    following: list[Token | None] = [None]
    for token in reversed(tokens):
        following.append(following[-1] if token.kind == "COMMENT" else token)
    return following[:0:-1]


def _depth(token: Token, code: Token | None, opened: list[tuple[str, int]], roles: _Roles) -> int:
    bracket, depth = opened[-1] if opened else ("{", -1)
    if token.kind in CLOSERS.values():
        return depth
    fresh = code is None or code.span.start in roles.starts or code.kind in ("{", "}")
    return depth + (1 if fresh or bracket != "{" else 2)


def _spaced(previous: Token, token: Token, roles: _Roles) -> bool:
    if previous.span.end in roles.tight_after or previous.kind in ("(", "[", "."):
        return False
    return token.kind not in (")", "]", ",", ":", ".") and previous.kind + token.kind != "{}"


def _align_comments(lines: list[_Line]) -> list[str]:
    """Comments at the ends of consecutive lines start in one column."""
    texts = []
    for trailing, group in groupby(lines, key=lambda line: bool(line.code and line.comment)):
        run = [(INDENT * line.depth + line.code, line.comment) for line in group]
        widths = [len(code.rpartition("\n")[2]) for code, _ in run]
        column = max(widths) + 2
        for (code, comment), width in zip(run, widths, strict=True):
            texts.append(code + " " * (column - width) * trailing + comment)
    return texts

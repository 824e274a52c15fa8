"""Numbers with units, strings with escapes, and symbols."""

import re
import textwrap
from fractions import Fraction

from rimm_dsl import syntax
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError, choose_from
from rimm_dsl.source import Span

UNITS = {
    "": ("integer", 1),
    "B": ("size", 1),
    "KiB": ("size", 1 << 10),
    "MiB": ("size", 1 << 20),
    "GiB": ("size", 1 << 30),
    "ms": ("duration", 1),
    "s": ("duration", 1000),
    "m": ("duration", 60_000),
    "h": ("duration", 3_600_000),
    "d": ("duration", 86_400_000),
    "%": ("percentage", 1),
}
_NUMBER = re.compile(
    r"(?P<radix>0[xX][0-9a-fA-F_]+|0[bB][01_]+|0[oO][0-7_]+)"
    r"|(?P<decimal>[0-9][0-9_]*(?:\.[0-9]+)?)(?P<unit>[A-Za-z%]*)"
)
_PIECE = re.compile(r"\\x[0-7][0-9a-fA-F]|\\.|\$\{[^}\n]{0,200}\}|\$\{", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "\\": "\\", '"': '"', "$": "$", "\n": ""}
_SYMBOL = re.compile(r'@(\w+|"(?:[^"\\]|\\.)*")(?:::(.+))?')


def number(span: Span) -> syntax.Number:
    def refuse(message: str, help: str) -> SourceError:
        return SourceError(Code.BAD_LITERAL, message, span, help=help)

    too_large = "this number does not fit in 64 bits", "the largest is 0xFFFF_FFFF_FFFF_FFFF"
    if len(span.text) > 100:
        raise refuse(*too_large)
    match = _NUMBER.fullmatch(span.text)
    digits = (match["radix"] or match["decimal"]).replace("_", "") if match else ""
    if not match or (match["radix"] and len(digits) == 2):
        raise refuse(f"`{span.text}` is not a number", "write 4096, 0x1000, 4KiB, 30s or 10%")
    suffix = match["unit"] or ""
    if suffix not in UNITS:
        raise refuse(f"unknown unit `{suffix}`", choose_from(suffix, list(UNITS)[1:]))
    unit, scale = UNITS[suffix]
    value = Fraction(int(digits, 0)) if match["radix"] else Fraction(digits) * scale
    if value.denominator != 1:
        smallest = {"size": " of bytes", "duration": " of milliseconds"}.get(unit, "")
        raise refuse(f"`{span.text}` is not a whole number{smallest}", "round it")
    if value >= 1 << 64:
        raise refuse(*too_large)
    return syntax.Number(span=span, value=int(value), unit=unit)


def string(span: Span) -> syntax.String:
    """A quoted string, or a bare name that stands for itself."""
    raw = span.text
    if not raw.startswith('"'):
        return syntax.String(span=span, parts=(raw,))
    body = textwrap.dedent(raw[3:-3]).strip() if raw.startswith('"""') else raw[1:-1]
    parts: list[str | syntax.Name] = []
    done = seen = 0
    for match in _PIECE.finditer(body):
        piece = match[0]
        parts.append(body[done : match.start()])
        done = match.end()
        start = max(raw.find(piece, seen), seen)
        seen = start + len(piece)
        place = Span(span.source, span.start + start, span.start + seen)
        parts.append(_escape(piece, place) if piece[0] == "\\" else _insertion(piece, place))
    return syntax.String(span=span, parts=(*parts, body[done:]))


def _escape(piece: str, place: Span) -> str:
    if len(piece) == 4:
        return chr(int(piece[2:], 16))
    if piece[1] in _ESCAPES:
        return _ESCAPES[piece[1]]
    help = r"the escapes are \n \t \r \0 \\ \" \$ and \x00 to \x7f"
    raise SourceError(Code.BAD_LITERAL, f"unknown escape `{piece}`", place, help=help)


def _insertion(piece: str, place: Span) -> syntax.Name:
    if not re.fullmatch(r"\$\{[A-Za-z_]\w*\}", piece, re.ASCII):
        help = r"name the value with `let`, or write `\$` for a dollar sign"
        raise SourceError(Code.BAD_LITERAL, "`${...}` takes one name", place, help=help)
    return syntax.Name(span=Span(place.source, place.start + 2, place.end - 1), text=piece[2:-1])


def symbol(span: Span) -> syntax.Symbol:
    match = _SYMBOL.fullmatch(span.text)
    assert match, "the lexer accepts no other symbols"
    *module, name = (
        string(Span(span.source, span.start + match.start(group), span.start + match.end(group)))
        for group in (1, 2)
        if match[group]
    )
    return syntax.Symbol(span=span, module=module[0] if module else None, name=name)

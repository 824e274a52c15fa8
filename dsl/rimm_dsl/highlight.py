"""A Pygments lexer for the check language, registered as `rimm`."""

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import (
    Comment,
    Keyword,
    Name,
    Number,
    Operator,
    Punctuation,
    String,
    Text,
    Whitespace,
)

_WORD = r"[A-Za-z_]\w*"
_QUOTED = r'"(?:[^"\\\n]|\\.)*"'
_CLAUSES = (
    "description", "detect", "escalate", "every", "expect", "false_positives", "given", "measure",
    "on", "priority", "references", "sample", "severity", "tags", "tamper", "title", "when",
)  # fmt: skip
_CONSTANTS = (
    "true", "false", "info", "low", "medium", "high", "critical", "demand", "node", "fleet",
    "changed", "unchanged", "skipped", "error", "baselined", "detected", "clear",
)  # fmt: skip


class RimmLexer(RegexLexer):
    """Colours by sight, as an unfinished example must still be readable."""

    name = "rimm"
    aliases = ["rimm"]  # noqa: RUF012
    filenames = ["*.rimm"]  # noqa: RUF012

    tokens = {  # noqa: RUF012
        "root": [
            (r"\s+", Whitespace),
            (r"#.*", Comment.Single),
            (rf"@(?:{_WORD}|{_QUOTED})(?:::(?:{_WORD}|{_QUOTED}))?", Name.Variable.Global),
            (r'"""', String, "long string"),
            (r'"', String, "string"),
            (r"0[xX][0-9a-fA-F_]+", Number.Hex),
            (r"[0-9]\w*(?:\.[0-9]\w*)?%?", Number),
            (r"\.\.", Operator),
            (rf"(\.)({_WORD})", bygroups(Punctuation, Name.Attribute)),
            (rf"({_WORD})(:)", bygroups(Name.Attribute, Punctuation)),
            (r"(import)(\s+)([\w/-]+)", bygroups(Keyword.Namespace, Whitespace, Name.Namespace)),
            (
                rf"(check|trigger)(\s+)({_WORD})",
                bygroups(Keyword.Declaration, Whitespace, Name.Class),
            ),
            (
                words(("check", "trigger", "test", "let", "param", "export"), suffix=r"\b"),
                Keyword.Declaration,
            ),
            (words(("import", "as"), suffix=r"\b"), Keyword.Namespace),
            (words(("and", "or", "not", "in"), suffix=r"\b"), Operator.Word),
            (words(("if", "then", "else", "for", *_CLAUSES), suffix=r"\b"), Keyword),
            (rf"{_WORD}(?=\()", Name.Function),
            (words(_CONSTANTS, suffix=r"\b"), Keyword.Constant),
            (_WORD, Name),
            (r"[-+*/%&|^~<>=!]+", Operator),
            (r"[.,:(){}\[\]]", Punctuation),
            (r".", Text),
        ],
        "string": [
            (r'"', String, "#pop"),
            (r"\n", Whitespace, "#pop"),
            (r"\\.", String.Escape),
            (rf"\$\{{{_WORD}\}}", String.Interpol),
            (r'[^"\\$\n]+|.', String),
        ],
        "long string": [
            (r'"""', String, "#pop"),
            (r"\\[\s\S]", String.Escape),
            (rf"\$\{{{_WORD}\}}", String.Interpol),
            (r'[^"\\$]+|.', String),
        ],
    }

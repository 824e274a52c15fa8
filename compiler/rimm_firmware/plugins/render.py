"""Renders a plugin's template to C that still knows which template line each line came from."""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from jinja2 import (
    BaseLoader,
    Environment,
    StrictUndefined,
    TemplateNotFound,
    TemplateSyntaxError,
)
from jinja2.ext import Extension
from jinja2.lexer import TOKEN_DATA, Token, TokenStream
from jinja2.sandbox import SandboxedEnvironment

from rimm_compiler.plugins.loader import read_source
from rimm_dsl.errors import ErrorKind, RimmError

MAX_OUTPUT_BYTES = 8 << 20
_MARK = re.compile("\0([^\0]*)\0([0-9]+)\0")


class _FolderLoader(BaseLoader):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get_source(
        self, environment: Environment, template: str
    ) -> tuple[str, str, Callable[[], bool] | None]:
        path = (self.folder / template).resolve()
        if not path.is_relative_to(self.folder) or not path.is_file():
            raise TemplateNotFound(template, f"`{template}` is not in the plugin's folder")
        text = read_source(path)
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise RimmError(f"{path}:{line}: holds a zero byte", "Save it as UTF-8 text.")
        return text, str(path), None


class _MarkLines(Extension):
    """Puts its origin in front of each line of template text."""

    def filter_stream(self, stream: TokenStream) -> Iterable[Token]:
        for token in stream:
            if token.type == TOKEN_DATA:
                lines = enumerate(token.value.split("\n"), token.lineno)
                text = "\n".join(f"\0{stream.filename}\0{n}\0{s}" if s else s for n, s in lines)
                token = Token(token.lineno, token.type, text)
            yield token


def line_directive(line: int, path: Path | str) -> str:
    quoted = "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in bytes(Path(path))
    )
    return f'#line {line} "{quoted}"'


def _with_directives(marked: str) -> Iterator[str]:
    file, number, continued = "", 0, False
    for line in marked.split("\n"):
        mark = _MARK.search(line)
        if mark and not continued and (mark[1], int(mark[2])) != (file, number):
            file, number = mark[1], int(mark[2])
            yield line_directive(number, file)
        yield _MARK.sub("", line)
        number += 1
        continued = line.endswith("\\")


def render(template: Path, context: Mapping[str, object]) -> str:
    """The template's C, with `#line` wherever it leaves the template's own numbering."""
    environment = SandboxedEnvironment(
        loader=_FolderLoader(template.parent),
        undefined=StrictUndefined,
        extensions=[_MarkLines],
        keep_trailing_newline=True,
    )
    cure = "A template is Jinja: put C that holds `{{`, `{%` or `{#` inside {% raw %}."
    pieces, size = [], 0
    try:
        for piece in environment.get_template(template.name).generate(context):
            pieces.append(piece)
            size += len(piece)
            if size > MAX_OUTPUT_BYTES:
                raise RimmError(
                    f"{template}: expands past the limit of 8 MiB", "Use a C loop.", ErrorKind.LIMIT
                )
    except TemplateSyntaxError as error:
        raise RimmError(f"{error.filename}:{error.lineno}: {error.message}", cure) from None
    except RimmError:
        raise
    except Exception as error:  # A template's expressions can raise anything.
        places = [
            f"{frame.filename}:{frame.lineno}"
            for frame in traceback.extract_tb(error.__traceback__)
            if Path(frame.filename).is_relative_to(template.parent)
        ]
        raise RimmError(f"{places[-1] if places else template}: {error}", cure) from None
    return "\n".join(_with_directives("".join(pieces)))

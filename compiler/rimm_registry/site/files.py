"""Shows a pack's files inside its page. None is served as it is, since a publisher wrote it."""

import posixpath
import re
from collections.abc import Container
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import CLexer, TextLexer, TOMLLexer

from rimm_dsl.highlight import RimmLexer
from rimm_registry.archive import Files
from rimm_registry.overview import Place

_MAX_SHOWN_BYTES = 256 << 10
_LEXERS: dict[str, Lexer] = {
    "rimm": RimmLexer(stripnl=False),
    "toml": TOMLLexer(stripnl=False),
    **dict.fromkeys(("c", "h", "j2"), CLexer(stripnl=False)),
}
_PLAIN = TextLexer(stripnl=False)


def _code(text: str, language: str, _attributes: str) -> str:
    lexer = _LEXERS.get(language)
    return highlight(text, lexer, HtmlFormatter(nowrap=True)) if lexer else ""


# HTML stays text, and images stay links, so that no publisher can track readers.
_MARKDOWN = MarkdownIt("js-default", {"highlight": _code}).disable("image")


def _slug(heading: str) -> str:
    """The name by which a link finds a heading, as code hosts make it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


class PackFiles:
    """`neighbours` are the other packs that have a page."""

    def __init__(self, files: Files, neighbours: Container[str]) -> None:
        self._files, self._neighbours = files, neighbours
        self.anchors = {name: f"f{number}" for number, name in enumerate(sorted(files))}
        self.readme = next((name for name in files if name.lower() == "readme.md"), None)

    def _is_shown(self, name: str) -> bool:
        return len(self._files[name]) <= _MAX_SHOWN_BYTES and b"\0" not in self._files[name]

    def link_to(self, place: Place) -> str:
        line = f"-{place.line}" if self._is_shown(place.file) else ""
        return f"#{self.anchors[place.file]}{line}"

    def html(self, name: str) -> Markup | None:
        """None for a file that is too long, or is not text."""
        if not self._is_shown(name):
            return None
        text, suffix = self._files[name].decode(errors="replace"), name.rpartition(".")[2].lower()
        if suffix == "md":
            return Markup(f'<div class="prose">{self._markdown(name, text)}</div>')
        formatter = HtmlFormatter(linespans=self.anchors[name], cssclass="source")
        return Markup(highlight(text, _LEXERS.get(suffix, _PLAIN), formatter))

    def _markdown(self, name: str, text: str) -> str:
        tokens = _MARKDOWN.parse(text)
        for number, token in enumerate(tokens):
            if token.type == "heading_open":
                token.attrSet("id", f"{self.anchors[name]}-{_slug(tokens[number + 1].content)}")
            for link in token.children or ():
                if link.type == "link_open":
                    self._redirect(link, name)
        return str(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))

    def _redirect(self, link: Token, name: str) -> None:
        """A link that leads to nothing in the catalogue loses its address, and stays as text."""
        target = self._target(str(link.attrs.pop("href")), name)
        link.attrs |= {"href": target} if target else {"title": "This is not part of the pack."}

    def _target(self, href: str, origin: str) -> str | None:
        try:
            parts = urlsplit(href)
        except ValueError:
            return None
        if parts.scheme or parts.netloc:
            return href
        path = posixpath.join(posixpath.dirname(origin), unquote(parts.path))
        path = posixpath.normpath(path).lstrip("/") if parts.path else origin
        if path in self._files:
            line = re.fullmatch(r"L(\d+)(-L\d+)?", parts.fragment)
            inside = line[1] if line else _slug(unquote(parts.fragment))
            return f"#{self.anchors[path]}" + (f"-{inside}" if inside else "")
        if (sibling := re.match(r"\.\./([^/]+)", path)) and sibling[1] in self._neighbours:
            return f"../{sibling[1]}/index.html"
        folder = "" if path == "." else f"{path}/"
        return next((f"#{x}" for name, x in self.anchors.items() if name.startswith(folder)), None)

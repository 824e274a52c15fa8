"""The catalogue: static pages, built only from what a registry's signatures cover."""

import shutil
import tempfile
from importlib.resources import files
from pathlib import Path

from markdown_it import MarkdownIt
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import CLexer, TOMLLexer

from rimm_compiler.paths import locked_folder, put
from rimm_compiler.templates import package_templates
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.highlight import RimmLexer
from rimm_registry.contents import Contents, open_release
from rimm_registry.outline import outline
from rimm_registry.repository import Repository, is_signed
from rimm_registry.roots import role_of

DEFAULT_FOLDER = "catalogue"
_MARKER = ".rimm-catalogue"
_MAX_SHOWN_BYTES = 256 << 10
_LEXERS: dict[str, Lexer] = {
    "rimm": RimmLexer(stripnl=False),
    "toml": TOMLLexer(stripnl=False),
    **dict.fromkeys(("c", "h", "j2"), CLexer(stripnl=False)),
}


def _readme(contents: Contents) -> Markup:
    """HTML in it stays text, and images stay links, so that no publisher can track readers."""

    def code(text: str, language: str, _attributes: str) -> str:
        lexer = _LEXERS.get(language)
        return highlight(text, lexer, HtmlFormatter(nowrap=True)) if lexer else ""

    text = next((c for name, c in contents.files.items() if name.lower() == "readme.md"), b"")
    markdown = MarkdownIt("js-default", {"highlight": code}).disable("image")
    return Markup(markdown.render(text[:_MAX_SHOWN_BYTES].decode(errors="replace")))


def _sources(contents: Contents) -> dict[str, tuple[str, Markup | None]]:
    """For each source file, the prefix of its line anchors, and its HTML unless it is too long."""
    shown: dict[str, tuple[str, Markup | None]] = {}
    for name, content in sorted(contents.files.items()):
        if lexer := _LEXERS.get(name.rpartition(".")[2]):
            anchor = f"f{len(shown)}"
            formatter = HtmlFormatter(linespans=anchor, cssclass="source")
            short = len(content) <= _MAX_SHOWN_BYTES
            html = highlight(content.decode(errors="replace"), lexer, formatter) if short else ""
            shown[name] = anchor, Markup(html) if short else None
    return shown


def _stylesheet() -> str:
    def colours(style: str) -> str:
        return "\n".join(HtmlFormatter(style=style).get_token_style_defs("pre"))

    base = files("rimm_registry").joinpath("templates/site/style.css").read_text("utf-8")
    return (
        f"{base}\n@media (prefers-color-scheme: light) {{\n{colours('xcode')}\n}}\n"
        f"@media (prefers-color-scheme: dark) {{\n{colours('github-dark')}\n}}\n"
    )


def _write_pages(repository: Repository, output: Path, url: str, beside: bool) -> int:
    templates = package_templates("rimm_registry", "templates/site", autoescape=True)
    trusted = {
        publisher
        for publisher in repository.publishers()
        if not (metadata := repository.role(role_of(publisher)))
        or is_signed(repository.targets.signed, role_of(publisher), metadata)
    }
    entries = {e.name: e for e in repository.index().search([]) if e.publisher in trusted}
    templates.globals.update(anchor=repository.anchor, entries=entries, url=url, beside=beside)
    for name, entry in entries.items():
        history = repository.history(name)
        if history is None:
            raise RimmError(
                f"the index lists {name} in error", "Run `rimm registry verify`.", ErrorKind.DAMAGED
            )
        release = history.current()
        contents = open_release(history, release, repository.archive(name, release))
        page = templates.get_template("pack.html.j2").render(
            top="../../",
            entry=entry,
            history=history,
            release=release,
            contents=contents,
            blocks=outline(contents.files),
            readme=_readme(contents),
            sources=_sources(contents),
        )
        put(output / "packs" / name / "index.html", page.encode())
    script = files("rimm_registry").joinpath("templates/site/catalogue.js").read_bytes()
    put(output / "index.html", templates.get_template("index.html.j2").render(top="").encode())
    put(output / "style.css", _stylesheet().encode())
    put(output / "catalogue.js", script)
    put(output / _MARKER, b"1\n")
    return len(entries)


def build_site(folder: Path, output: Path, url: str = "") -> int:
    """Write the catalogue to `output`, in place of an earlier one. Returns how many pages."""
    repository = Repository(folder)
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    beside = output == (folder / DEFAULT_FOLDER).resolve()
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".catalogue-") as draft:
        count = _write_pages(repository, Path(draft, "new"), url, beside)
        with locked_folder(output.parent):
            if output.exists() and not (output / _MARKER).exists() and any(output.iterdir()):
                raise RimmError(
                    f"{output} holds other files", "Give an empty or new folder.", ErrorKind.EXISTS
                )
            if output.exists():
                shutil.move(output, Path(draft, "old"))
            Path(draft, "new").rename(output)
    return count

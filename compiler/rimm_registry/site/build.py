"""Writes the catalogue's pages, and puts them in the place of the earlier ones."""

import shlex
import shutil
import tempfile
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment
from pygments.formatters import HtmlFormatter

from rimm_compiler.paths import locked_folder, put
from rimm_compiler.templates import package_templates
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.contents import Contents
from rimm_registry.indexing import dependencies, opened, overview_of, terms_of
from rimm_registry.models import Entry, History
from rimm_registry.prospect import Prospect, predecessor
from rimm_registry.repository import Repository, is_signed
from rimm_registry.roots import role_of
from rimm_registry.site.files import PackFiles
from rimm_registry.site.install import install_of

DEFAULT_FOLDER = "catalogue"
_MARKER = ".rimm-catalogue"
_MAX_RULES_SHOWN = 1000
_UNITS_MS = {"d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000, "ms": 1}


def _schedule(every_ms: int | None) -> str:
    if every_ms is None:
        return "on demand"
    return next(
        f"every {every_ms // n} {unit}" for unit, n in _UNITS_MS.items() if every_ms % n == 0
    )


def _stylesheet() -> str:
    def colours(style: str) -> str:
        return "\n".join(HtmlFormatter(style=style).get_token_style_defs("pre"))

    base = files("rimm_registry").joinpath("templates/site/style.css").read_text("utf-8")
    return (
        f"{base}\n@media (prefers-color-scheme: light) {{\n{colours('xcode')}\n}}\n"
        f"@media (prefers-color-scheme: dark) {{\n{colours('github-dark')}\n}}\n"
    )


def _trusted_entries(repository: Repository) -> dict[str, Entry]:
    trusted = {
        publisher
        for publisher in repository.publishers()
        if not (metadata := repository.role(role_of(publisher)))
        or is_signed(repository.targets.signed, role_of(publisher), metadata)
    }
    return {e.name: e for e in repository.index().search([]) if e.publisher in trusted}


def _changes(prospect: Prospect, history: History, contents: Contents) -> list[str]:
    """One pack that cannot be compared must not keep the catalogue from being built."""
    try:
        return [difference.line for difference in prospect.changes(history, contents)]
    except RimmError as error:
        return [f"The changes are not known: {error.cause}"]


def _pack_page(
    repository: Repository, templates: Environment, entry: Entry, entries: dict[str, Entry]
) -> tuple[str, tuple[str, ...]]:
    """The page, and the terms that the pack can be searched by."""
    history = repository.history(entry.name)
    if history is None:
        cause = f"the index lists {entry.name} in error"
        raise RimmError(cause, "Run `rimm registry verify`.", ErrorKind.DAMAGED)
    release = history.current()
    contents = opened(repository, history, release)
    needed = dependencies(repository, contents)
    overview = overview_of(contents, needed)
    prospect, previous = Prospect(repository), predecessor(history, release.version)
    page = templates.get_template("pack.html.j2").render(
        top="../../",
        entry=entry,
        history=history,
        release=release,
        contents=contents,
        overview=overview,
        install=install_of(prospect, contents, needed),
        previous=previous,
        changes=_changes(prospect, history, contents) if previous else [],
        files=PackFiles(contents.files, entries),
    )
    return page, terms_of(overview)


def _write_pages(repository: Repository, output: Path, url: str, beside: bool) -> int:
    entries, terms = _trusted_entries(repository), {}
    templates = package_templates("rimm_registry", "templates/site", autoescape=True)
    templates.filters["schedule"] = _schedule
    templates.globals.update(anchor=repository.anchor, entries=entries, max_rules=_MAX_RULES_SHOWN)
    templates.globals.update(url=url and shlex.quote(url), beside=beside)
    for name, entry in entries.items():
        page, terms[name] = _pack_page(repository, templates, entry, entries)
        put(output / "packs" / name / "index.html", page.encode())
    index = templates.get_template("index.html.j2").render(top="", terms=terms)
    script = files("rimm_registry").joinpath("templates/site/catalogue.js").read_bytes()
    put(output / "index.html", index.encode())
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

"""Completion at the prompt of `rimm eval`, by way of the language server's."""

from dataclasses import replace
from typing import NamedTuple

from rimm_compiler.lsp.completion import complete
from rimm_compiler.lsp.cursor import cursor_at
from rimm_compiler.lsp.workspace import View
from rimm_compiler.pack import Pack
from rimm_compiler.pack.sources import Sources
from rimm_compiler.query.definitions import OWN_FILE, Definitions
from rimm_dsl.source import Source

# An expression is completed as an argument, where a type's name may stand. After `measure`, the
# primitives are offered too.
_LEADS = ("let _ = _(", "check _ { measure ")


class Completion(NamedTuple):
    text: str
    replaces: int
    """How many characters at the end of the line it takes the place of."""
    detail: str


def completions(definitions: Definitions, line: str) -> list[Completion]:
    own = Pack.from_text(definitions.text, OWN_FILE)
    trees = {f"{x.name}/{path}": tree for x in definitions.packs for path, tree in x.trees.items()}
    pack = replace(own, trees=own.trees | trees)
    view = View(
        OWN_FILE, pack, definitions.resolve, definitions.catalog, definitions.target, Sources()
    )
    found: dict[str, Completion] = {}
    for lead in ("",) if line.split()[:1] == ["import"] else _LEADS:
        text = lead + line.rpartition("--field")[2]
        if cursor := cursor_at(Source(text), len(text)):
            for item in complete(view, cursor):
                word = item.insert_text or item.label
                found.setdefault(word, Completion(word, len(cursor.span.text), item.detail or ""))
    return list(found.values())

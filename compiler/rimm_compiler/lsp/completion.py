"""What could be typed at the cursor."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from lsprotocol.types import CompletionItem
from lsprotocol.types import CompletionItemKind as Kind

from rimm_compiler.lsp.cursor import Cursor
from rimm_compiler.lsp.hover import markdown, type_at
from rimm_compiler.lsp.names import as_path_of_type, visible, wants_block
from rimm_compiler.lsp.workspace import View
from rimm_compiler.pack import shipped_pack_names
from rimm_compiler.target import Target
from rimm_dsl import clauses
from rimm_dsl.parser import ITEM_KEYWORDS
from rimm_dsl.signatures import Signature

# A kernel has over 100,000 symbols. The editor asks again as the word grows.
MAX_ITEMS = 200
_WORDS_AFTER = {
    "severity": clauses.SEVERITIES,
    "baseline": clauses.BASELINE_SCOPES,
}
_WORDS_AFTER_ON = {"check": ("demand",), "trigger": ("demand",), "test": ("snapshot",)}


def _item(label: str, kind: Kind, detail: str = "", doc: str = "") -> CompletionItem:
    return CompletionItem(
        label, kind=kind, detail=detail or None, documentation=markdown(doc) if doc else None
    )


def _words(words: Iterable[str], kind: Kind = Kind.EnumMember) -> Iterator[CompletionItem]:
    return (_item(word, kind) for word in words)


def _symbols(target: Target, cursor: Cursor) -> Iterator[CompletionItem]:
    module = target.module(cursor.owner) if cursor.owner else target
    if not cursor.owner and cursor.word:
        names = (name for name in target.module_names() if name.startswith(cursor.word))
        yield from _words((f"{name}::" for name in islice(names, 20)), Kind.Module)
    for symbol in module.symbols.starting_with(cursor.word) if module else ():
        kind = Kind.Function if symbol.is_function else Kind.Variable
        item = _item(symbol.name, kind, f"{symbol.size:,} bytes in {symbol.section}")
        if not re.fullmatch(r"[A-Za-z_]\w*", symbol.name):
            item.insert_text = f'"{symbol.name}"'
        item.filter_text = '"' * cursor.span.text.startswith('"') + symbol.name
        yield item


def _calls(signatures: dict[str, Signature], owner: str = "") -> Iterator[CompletionItem]:
    for name, signature in signatures.items():
        namespace, _, bare = name.rpartition(".")
        if namespace == owner:
            yield _item(bare, Kind.Function, str(signature), signature.doc)


def _arguments(view: View, cursor: Cursor) -> Iterator[CompletionItem]:
    call = cursor.call
    signature = view.calls(call.after).get(call.name) if call else None
    if not call or not signature or cursor.previous not in ("(", ",", ":"):
        return
    for position, parameter in enumerate(signature.parameters):
        if parameter.name == call.label or (not call.label and position == call.position):
            yield from _words(parameter.choices)
        if not call.label:
            yield _item(
                f"{parameter.name}:", Kind.Property, " | ".join(parameter.types), parameter.doc
            )


def _values(view: View, cursor: Cursor) -> Iterator[CompletionItem]:
    if not cursor.owner:
        yield from _arguments(view, cursor)
    for found in visible(view, cursor):
        kind = {"import": Kind.Module, "function": Kind.Function}.get(found.kind, Kind.Variable)
        yield _item(found.name, kind, found.span.one_line[:80])
    if wants_block(cursor):
        return
    if cursor.owner:
        yield from _calls(view.calls(""), cursor.owner)
        owner = type_at(view, as_path_of_type(view, cursor.owner))
        owner = owner.target if owner and owner.kind == "pointer" else owner
        for member in owner.members if owner else ():
            yield _item(member.name, Kind.Field, f"{member.type} at offset {member.offset}")
        return
    yield from _calls(view.calls(""))
    if cursor.word and cursor.call and view.target and view.target.has_types:
        yield from _words(
            sorted(n for n in view.target.types.names() if n.startswith(cursor.word)), Kind.Struct
        )


def _candidates(view: View, cursor: Cursor) -> Iterable[CompletionItem]:
    line, block = cursor.line, cursor.block
    if cursor.symbol:
        return _symbols(view.target, cursor) if view.target else ()
    if not line and block:
        return (_item(word, Kind.Keyword, doc=doc) for word, doc in clauses.CLAUSES[block].items())
    if not line:
        return _words(ITEM_KEYWORDS, Kind.Keyword)
    if line == ("import",):
        listed = view.pack.manifest.dependencies if view.pack.manifest else ()
        return _words([*listed, *shipped_pack_names()], Kind.Module)
    if block and cursor.previous in ("measure", "tamper"):
        return _calls(view.calls(cursor.previous), cursor.owner)
    if block and cursor.previous == "on":
        return _words(
            clauses.ESCALATION_SCOPES if line[0] == "escalate" else _WORDS_AFTER_ON[block]
        )
    if (block, line) == ("test", ("given",)):
        return (_item(word, Kind.EnumMember, doc=doc) for word, doc in clauses.GIVENS.items())
    if block and len(line) == 1 and line[0] in _WORDS_AFTER:
        return _words(_WORDS_AFTER[line[0]])
    if (block, line[0]) == ("test", "expect") and len(line) > 1:
        return _words((*clauses.CHECK_STATUSES, *clauses.TRIGGER_STATUSES))
    return _values(view, cursor)


def complete(view: View, cursor: Cursor) -> list[CompletionItem]:
    """At most `MAX_ITEMS`, each starting with what has been typed, the likeliest first."""
    items: dict[str, CompletionItem] = {}
    for item in _candidates(view, cursor):
        if item.label.startswith(cursor.word) and item.label not in items:
            item.sort_text = f"{len(items):04}"
            items[item.label] = item
        if len(items) == MAX_ITEMS:
            break
    return list(items.values())

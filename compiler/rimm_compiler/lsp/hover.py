"""What the word under the pointer means: in the language, in the pack, or in the kernel."""

import re
from itertools import takewhile

from lsprotocol.types import MarkupContent, MarkupKind

from rimm_compiler.lsp.cursor import Cursor
from rimm_compiler.lsp.names import Definition, definition_of
from rimm_compiler.lsp.workspace import View
from rimm_compiler.target import Type
from rimm_dsl.clauses import CLAUSES
from rimm_dsl.signatures import Signature

_MAX_LINES = 40


def markdown(text: str) -> MarkupContent:
    return MarkupContent(MarkupKind.Markdown, text)


def _code(lines: list[str], language: str = "rimm") -> str:
    """Fenced so that nothing in a stranger's pack or kernel can end the fence."""
    text = "\n".join(lines[:_MAX_LINES] + ["..."] * (len(lines) > _MAX_LINES))
    fence = "``" + max(re.findall("`+", text), key=len, default="") + "`"
    return f"{fence}{language}\n{text}\n{fence}"


def type_at(view: View, path: str) -> Type | None:
    """The kernel's type of this name, or the type of the field that this path leads to."""
    if not view.target or not view.target.has_types or not view.target.types.has(path):
        return None
    types = view.target.types
    return types.field(path).type if "." in path else types.find(path)


def _symbol(view: View, cursor: Cursor) -> str:
    if view.target is None:
        return "A kernel symbol. Give the server a kernel to see more."
    module = view.target.module(cursor.owner) if cursor.owner else view.target
    lines = [
        f"{symbol.name}: {'function' if symbol.is_function else 'data'} at {symbol.address:#x}, "
        f"{symbol.size:,} bytes, in {symbol.section}{', per CPU' * symbol.per_cpu}"
        for symbol in (module.symbols.lookup(cursor.word) if module else ())
    ]
    return _code([*(lines or ["no such symbol"]), view.target.name], "text")


def _layout(view: View, cursor: Cursor) -> str | None:
    found = type_at(view, cursor.path)
    if found is None or view.target is None:
        return None
    heading = f"{found}  // {found.size:,} bytes"
    if cursor.owner:
        offset = view.target.types.offsetof(cursor.path)
        heading = f"{found} {cursor.path}  // offset {offset}, {found.size:,} bytes"
    return _code([heading, *(f"  {m.offset:>5}  {m.type} {m.name}" for m in found.members)], "c")


def _signature(signature: Signature) -> str:
    parameters = "\n".join(f"- `{x.name}`: {x.doc}" for x in signature.parameters if x.doc)
    return "\n\n".join(filter(None, (_code([str(signature)]), signature.doc, parameters)))


def _definition(definition: Definition) -> str:
    source = definition.span.source
    above = reversed(source.lines[: source.position(definition.span.start)[0] - 1])
    comments = list(takewhile(lambda line: line.startswith("#"), map(str.strip, above)))
    return _code([*reversed(comments), *definition.span.text.split("\n")])


def next_character(cursor: Cursor) -> str:
    return cursor.span.source.text[cursor.span.end :][:80].lstrip(" ")[:1]


def hover(view: View, cursor: Cursor) -> str | None:
    if cursor.symbol:
        return _symbol(view, cursor)
    if cursor.block and not cursor.line and cursor.word in CLAUSES[cursor.block]:
        return CLAUSES[cursor.block][cursor.word]
    definition = definition_of(view, cursor)
    if next_character(cursor) == "(" and (called := view.calls(cursor.previous).get(cursor.path)):
        if definition and definition.kind == "function":
            return _definition(definition)
        return _signature(called)
    if next_character(cursor) == ":" and cursor.call:
        signature = view.calls(cursor.call.after).get(cursor.call.name)
        for parameter in signature.parameters if signature else ():
            if parameter.name == cursor.word:
                types = " | ".join(parameter.choices or parameter.types) or "any"
                return f"{_code([f'{parameter.name}: {types}'])}\n\n{parameter.doc}".rstrip()
    return _definition(definition) if definition else _layout(view, cursor)

"""The names that a pack defines or imports, and where."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rimm_compiler.lsp.cursor import Cursor
from rimm_compiler.lsp.workspace import View
from rimm_compiler.pack import Pack
from rimm_dsl import syntax
from rimm_dsl.source import Span


@dataclass(frozen=True)
class Definition:
    name: str
    kind: str
    """`let`, `function`, `param`, `check`, `trigger`, `test`, `import` or `for`."""
    name_span: Span
    span: Span


def definitions_in(items: Iterable[syntax.Item], inside_loop: bool = False) -> Iterator[Definition]:
    for item in items:
        kind = type(item).__name__.lower()
        if isinstance(item, syntax.Loop):
            yield from definitions_in(item.items, inside_loop=True)
        elif isinstance(item, syntax.Block):
            yield Definition(item.name.span.text.strip('"'), kind, item.name.span, item.span)
        elif isinstance(item, syntax.Let) and not inside_loop:
            yield Definition(item.name.text, kind, item.name.span, item.span)
        elif isinstance(item, syntax.Import) and item.alias:
            yield Definition(item.alias.text, kind, item.alias.span, item.span)


def _of_pack(pack: Pack) -> Iterator[Definition]:
    return definitions_in(item for tree in pack.trees.values() for item in tree.items)


def _local(tree: syntax.File, offset: int) -> Iterator[Definition]:
    for node in tree.walk():
        if isinstance(node, syntax.Function) and node.span.start <= offset <= node.span.end:
            for parameter in node.parameters:
                yield Definition(parameter.name.text, "let", parameter.name.span, parameter.span)
        if (
            isinstance(node, syntax.Loop | syntax.Comprehension)
            and node.span.start <= offset <= node.span.end
        ):
            for word in node.targets:
                yield Definition(word.text, "for", word.span, word.span.to(node.over.span))
            if isinstance(node, syntax.Loop):
                yield from definitions_in(x for x in node.items if isinstance(x, syntax.Let))


def visible(view: View, cursor: Cursor) -> list[Definition]:
    """What the word at the cursor could name, nearest first."""
    alias = cursor.owner or None
    found: list[Definition] = []
    if not alias:
        found += reversed(list(_local(view.tree, cursor.span.start))) if view.tree else ()
        found += _of_pack(view.pack)
    for item, pack in view.imports():
        if (item.alias.text if item.alias else None) == alias:
            found += (x for x in _of_pack(pack) if x.kind != "import")
    # A Check and a value may share a name: the clause decides which is meant.
    blocks = ("check", "trigger")
    return [
        x
        for x in found
        if x.kind != "test"
        and (x.kind in (*blocks, "for", "import") if wants_block(cursor) else x.kind not in blocks)
    ]


def as_path_of_type(view: View, path: str) -> str:
    """`tasks.mm` as `task_struct.mm`, if the `let` of that walk says what its elements are."""
    items = (item for tree in view.pack.trees.values() for item in tree.items)
    lets = {item.name.text: item.value for item in items if isinstance(item, syntax.Let)}
    name, dot, rest = path.partition(".")
    while isinstance(call := lets.pop(name, None), syntax.Call) and call.arguments:
        named = {x.name.text: x.value for x in call.arguments if x.name}
        if source := named.get("of") or named.get("link"):
            name = source.span.text.partition(".")[0]
        elif call.function.text == "filter":
            name = call.arguments[0].value.span.text
    return name + dot + rest


def wants_block(cursor: Cursor) -> bool:
    """Whether a Check or trigger is named here, rather than a value."""
    keyword = cursor.line[0] if cursor.line else ""
    if keyword == "escalate":
        return len(cursor.line) == 1
    return keyword in ("detect", "check", "trigger") or (keyword, cursor.block) == (
        "expect",
        "test",
    )


def definition_of(view: View, cursor: Cursor) -> Definition | None:
    return next((x for x in visible(view, cursor) if x.name == cursor.word), None)


def imported_at(view: View, offset: int) -> Span | None:
    """The start of what the import at `offset` brings in."""
    for item, pack in view.imports():
        span = item.target.span
        if span.source.name == str(view.path) and span.start <= offset <= span.end:
            sources = [tree.span.source for tree in pack.trees.values()]
            named = (
                [x for x in sources if x.name.endswith(item.target.text)] if item.is_file else []
            )
            source = named[0] if named else pack.manifest_source or next(iter(sources), None)
            return Span(source, 0, 0) if source else None
    return None

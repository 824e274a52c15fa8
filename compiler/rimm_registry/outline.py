"""The Checks, triggers and tests of a pack as they are written, for people to read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rimm_compiler.pack.sources import is_source
from rimm_dsl import syntax
from rimm_dsl.parser import parse_source
from rimm_dsl.source import Source
from rimm_registry.archive import Files


@dataclass(frozen=True)
class Block:
    kind: str
    name: str
    file: str
    line: int
    text: str
    """The whole block on one line, to tell whether it changed."""
    clauses: dict[str, str]


def _as_written(expression: syntax.Expression) -> str:
    text = expression.span.one_line
    return text.strip('"').strip() if isinstance(expression, syntax.String) else text


def _blocks(items: Iterable[syntax.Item]) -> Iterator[syntax.Block]:
    for item in items:
        if isinstance(item, syntax.Block):
            yield item
        elif isinstance(item, syntax.Loop):
            yield from _blocks(item.items)


def outline(files: Files) -> list[Block]:
    """A block in a loop stands once, with its `${name}` left in."""
    found = []
    for path in sorted(filter(is_source, files)):
        source = Source(files[path].decode(errors="replace"), path)
        found += [
            Block(
                kind=type(block).__name__.lower(),
                name=_as_written(block.name),
                file=path,
                line=source.position(block.span.start)[0],
                text=block.span.one_line,
                clauses={c.keyword.text: _as_written(c.value) for c in block.clauses},
            )
            for block in _blocks(parse_source(source).tree.items)
        ]
    return found

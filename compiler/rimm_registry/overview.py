"""What a pack holds once its loops are unrolled, worked out without a kernel, for people to read.

Which Checks a loop makes can depend on `has(...)`. A pack that asks is therefore read twice, once
as if the kernel had everything and once as if it had nothing, and the two lists are joined.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from rimm_compiler.language import LANGUAGE
from rimm_compiler.lowering.clauses import Clauses, Description
from rimm_compiler.lowering.extension import built_in_name
from rimm_compiler.lowering.lowerer import Lowerer
from rimm_compiler.lowering.units import Block, Linker, Unit
from rimm_compiler.pack import Pack, Resolver
from rimm_compiler.plugins import load_catalog
from rimm_dsl import syntax, values
from rimm_dsl.diagnostics import SourceError, Undecided
from rimm_dsl.evaluator import Hint, LimitReached
from rimm_dsl.scope import Scope
from rimm_dsl.source import Span

UNKNOWN = "…"
"""Stands for the part of a name that only a kernel or a parameter decides."""


@dataclass(frozen=True)
class Place:
    file: str
    line: int


@dataclass(frozen=True)
class Rule:
    """A Check or a trigger."""

    name: str
    place: Place
    about: Description
    clauses: dict[str, str]
    """`measure`, `expect`, `detect` and `when`, as written but with the loop's values put in."""
    is_certain: bool
    """Whether the pack has it for every kernel. Its `when` may still skip it."""


@dataclass(frozen=True)
class Parameter:
    name: str
    place: Place
    default: str
    comment: str


@dataclass(frozen=True)
class Overview:
    checks: list[Rule]
    triggers: list[Rule]
    parameters: list[Parameter]
    symbols: set[str]
    """The kernel's symbols that it names outside its tests."""


class _Reader(Lowerer):
    """Evaluates with no kernel, and gives every `has(...)` the same answer."""

    def __init__(self, has_everything: bool) -> None:
        super().__init__(LANGUAGE, None, load_catalog())
        self._has_everything = has_everything
        self.was_asked = self.fills_gaps = False
        self.symbols: set[str] = set()

    def call(self, call: syntax.Call, scope: Scope, hint: Hint) -> values.Value:
        if built_in_name(call.function.text) != "has":
            return super().call(call, scope, hint)
        self.was_asked = True
        return values.Boolean(int(self._has_everything))

    def text(self, node: syntax.String, scope: Scope) -> str:
        if not self.fills_gaps:
            return super().text(node, scope)
        parts = []
        for part in node.parts:
            try:
                parts.append(super().text(syntax.String(span=node.span, parts=(part,)), scope))
            except (Undecided, SourceError):
                parts.append(UNKNOWN)
        return "".join(parts)

    def spelled_out(self, node: syntax.Node, scope: Scope) -> str:
        """The source of `node` on one line, with values in place of the loop's names."""
        text, done, pieces = node.span.source.text, node.span.start, []
        for span, spelling in sorted(self._spellings(node, scope), key=lambda x: x[0].start):
            pieces += [text[done : span.start], spelling]
            done = span.end
        return " ".join("".join([*pieces, text[done : node.span.end]]).split())

    def _spellings(self, node: syntax.Node, scope: Scope) -> Iterator[tuple[Span, str]]:
        match node:
            case syntax.Symbol():
                parts = [self.text(part, scope) for part in (node.module, node.name) if part]
                self.symbols.add(parts[-1])
                yield node.span, "@" + "::".join(parts)
            case syntax.String() if len(node.parts) > 1:
                yield node.span, f'"{self.text(node, scope)}"'
            case syntax.Name() if isinstance(value := scope.local.get(node.text), values.Value):
                with suppress(Undecided, SourceError):
                    yield from ((node.span, text) for text in _spelling(value))
            case _:
                for child in node.children():
                    yield from self._spellings(child, scope)


def _spelling(value: values.Value) -> list[str]:
    """How a pack would write a value, if it is a simple one."""
    match value:
        case values.Address(name=name) if name:
            return [f"@{name}"]
        case values.String():
            return [f'"{value.value}"']
        case values.Integer(word=int(number)):
            return [str(number) if number < 256 else hex(number)]
    return []


def _items(items: Iterable[syntax.Item]) -> Iterator[syntax.Item]:
    for item in items:
        yield item
        if isinstance(item, syntax.Loop):
            yield from _items(item.items)


def _place(pack: Pack, span: Span) -> Place:
    file = next(path for path, tree in pack.trees.items() if tree.span.source is span.source)
    return Place(file, span.source.position(span.start)[0])


def _rule(reader: _Reader, block: Block) -> Rule:
    name, clauses = (
        reader.text(block.node.name, block.scope),
        Clauses(reader, block.node, block.scope),
    )
    shown = {
        word: reader.spelled_out(clauses[word].value, block.scope)
        for word in ("measure", "expect", "detect", "when")
        if word in clauses
    }
    place = _place(block.unit.pack, block.node.span)
    return Rule(name, place, clauses.description(), shown, UNKNOWN not in name)


_Rules = dict[tuple[type, Place, str], Rule]


def _read(reader: _Reader, blocks: Iterable[Block]) -> _Rules:
    reader.fills_gaps, rules = True, {}
    with suppress(LimitReached):
        for block in blocks:
            if not isinstance(block.node, syntax.Test):
                rule = _rule(reader, block)
                rules[type(block.node), rule.place, rule.name] = rule
    return rules


def _unrolled(reader: _Reader, pack: Pack, resolve: Resolver) -> Unit:
    linker = Linker(reader, [pack], resolve)
    with suppress(LimitReached):
        linker.link()
        linker.unroll()
    return linker.units[pack.name]


def _parameter(pack: Pack, tree: syntax.File, node: syntax.Param) -> Parameter:
    """Its comment is the lines of comment right above it."""
    source, place = node.span.source, _place(pack, node.span)
    above: list[str] = []
    starts = {source.position(word.span.start): word.span.text for word in tree.comments}
    while comment := starts.get((place.line - len(above) - 1, 1)):
        above.append(comment.lstrip("#").strip())
    return Parameter(node.name.text, place, node.value.span.one_line, " ".join(reversed(above)))


def _plain_symbols(items: Iterable[syntax.Item]) -> Iterator[str]:
    for item in items:
        searched = item.over if isinstance(item, syntax.Loop) else item
        for node in () if isinstance(item, syntax.Test) else searched.walk():
            if isinstance(node, syntax.Symbol) and len(node.name.parts) == 1:
                yield str(node.name.parts[0])


def overview(pack: Pack, resolve: Resolver) -> Overview:
    """Nothing is raised for a faulty pack. What cannot be worked out is left as `UNKNOWN`."""
    items = [item for tree in pack.trees.values() for item in _items(tree.items)]
    reader = _Reader(has_everything=True)
    unit = _unrolled(reader, pack, resolve)
    rules, blocks, symbols = _read(reader, unit.blocks), unit.blocks, reader.symbols
    if reader.was_asked:
        other = _Reader(has_everything=False)
        others = _unrolled(other, pack, resolve).blocks
        with_nothing = _read(other, others)
        for key in [k for k in rules | with_nothing if k not in rules or k not in with_nothing]:
            rules[key] = replace(rules.get(key) or with_nothing[key], is_certain=False)
        blocks, symbols = blocks + others, symbols | other.symbols

    # A loop may have had no turn, as one over a parameter that is empty by default.
    made = {id(block.node) for block in blocks}
    idle = [item for item in items if isinstance(item, syntax.Block) and id(item) not in made]
    for key, rule in _read(reader, (Block(unit, "", x, Scope(unit), True) for x in idle)).items():
        rules[key] = replace(rule, is_certain=False)

    in_order = sorted(rules.items(), key=lambda x: (x[1].place.file, x[1].place.line))
    return Overview(
        checks=[rule for (kind, _, _), rule in in_order if kind is syntax.Check],
        triggers=[rule for (kind, _, _), rule in in_order if kind is syntax.Trigger],
        parameters=[
            _parameter(pack, tree, item)
            for tree in pack.trees.values()
            for item in tree.items
            if isinstance(item, syntax.Param)
        ],
        symbols={name for name in (*symbols, *_plain_symbols(items)) if UNKNOWN not in name},
    )

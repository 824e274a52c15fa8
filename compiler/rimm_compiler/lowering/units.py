"""Packs as namespaces: their definitions, their imports, and their blocks with loops unrolled."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.faults import Part
from rimm_compiler.pack import Pack, Resolver
from rimm_compiler.pack.requirements import unmet_dependency, unmet_requirements
from rimm_dsl import syntax
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Diagnostic, Label, SourceError, Undecided, did_you_mean
from rimm_dsl.errors import RimmError
from rimm_dsl.evaluator import LimitReached
from rimm_dsl.parser import MAX_CHECKS
from rimm_dsl.scope import Binding, Namespace, Scope
from rimm_dsl.source import Span
from rimm_dsl.values import Value

MAX_IMPORT_DEPTH = 64
# Those of language 1. Never add to it: a later name gives way to a pack's own.
_RESERVED = ("true", "false", "cr0", "cr3", "cr4", "idtr", "gdtr", "ldtr", "dr7", "efer")
_BLOCK_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]{0,127}")


@dataclass(eq=False)
class Block:
    """One turn of a check, trigger or test. It `runs` unless its pack is only imported.

    With a `fault`, it stands for the turns that this kernel left without a name or a loop.
    """

    unit: "Unit"
    name: str
    node: syntax.Block
    scope: Scope
    runs: bool
    fault: Diagnostic | None = None


@dataclass(eq=False, kw_only=True)
class Unit(Namespace):
    pack: Pack
    is_root: bool
    blocks: list[Block] = field(default_factory=list)
    # Checks and triggers, which share their names so that a test can name either.
    named: dict[str, Block] = field(default_factory=dict)
    # Some names depend on a kernel, and none was given.
    undecided: bool = False


class Linker:
    """Loads the packs that are compiled, and all that they import."""

    def __init__(self, context: Context, roots: Iterable[Pack], resolve: Resolver) -> None:
        self._context, self._resolve = context, resolve
        self._roots = {pack.name: pack for pack in roots}
        self._loading: list[str] = []
        self._unrolled: dict[type, int] = {}
        self.units: dict[str, Unit] = {}

    def link(self) -> list[Unit]:
        return [self._unit(pack, pack.name) for pack in self._roots.values()]

    def _unit(self, pack: Pack, key: str) -> Unit:
        if key in self.units:
            return self.units[key]
        context = self._context
        unit = Unit(pack.name, pack=pack, is_root=self._roots.get(key) is pack)
        self.units[key] = unit
        context.packs.append(pack)
        unmet = unmet_requirements(pack, context.catalog)
        context.diagnostics += [*pack.diagnostics, *unmet]
        unit.incomplete = bool(pack.diagnostics)
        self._loading.append(key)
        places: dict[str, Span] = {}
        for path, tree in pack.trees.items():
            for item in tree.items:
                with context.attempt(item.span):
                    if isinstance(item, syntax.Let):
                        _claim(places, item.name)
                        unit.bindings[item.name.text] = _binding(item, Scope(unit))
                    elif isinstance(item, syntax.Import):
                        self._import(unit, path, item, places)
        self._loading.pop()
        return unit

    def _import(self, unit: Unit, path: str, item: syntax.Import, places: dict[str, Span]) -> None:
        imported: Namespace = Namespace(item.target.text, incomplete=True)
        with self._context.attempt(item.target.span):
            imported = self._imported(unit, path, item)
        if item.alias is None:
            if imported is not unit and imported not in unit.opened:
                unit.opened.append(imported)
        elif getattr(unit.imports.get(item.alias.text), "name", None) != imported.name:
            _claim(places, item.alias)
            unit.imports[item.alias.text] = imported

    def _imported(self, unit: Unit, path: str, item: syntax.Import) -> Unit:
        name, span = item.target.text, item.target.span
        try:
            if item.is_file:
                pack = unit.pack.neighbour(path, name)
            else:
                pack = self._roots.get(name) or self._pack_named(name, unit.pack, span)
        except RimmError as error:
            raise SourceError(Code.BAD_IMPORT, error.cause, span, help=error.cure) from None
        if pack is unit.pack and item.is_file:
            return unit
        if not item.is_file and (fault := unmet_dependency(unit.pack, pack, span)):
            self._context.report(fault)
        key = str(pack.path.resolve()) if item.is_file else name
        key = next((x.name for x in self._roots.values() if str(x.path.resolve()) == key), key)
        if key in self._loading:
            circle = [self.units[step].name for step in self._loading[self._loading.index(key) :]]
            message = f"these import each other: {' -> '.join([*circle, circle[0]])}"
            raise SourceError(Code.CYCLE, message, span)
        if len(self._loading) >= MAX_IMPORT_DEPTH:
            message = f"imports are nested deeper than the limit of {MAX_IMPORT_DEPTH}"
            raise SourceError(Code.LIMIT, message, span)
        return self._unit(pack, key)

    def _pack_named(self, name: str, importer: Pack, span: Span) -> Pack:
        pack = self.units[name].pack if name in self.units else self._resolve(name)
        if pack is None:
            known = importer.manifest.dependencies if importer.manifest else {}
            help = did_you_mean(name, known, f"install it with `rimm add {name}`")
            raise SourceError(Code.BAD_IMPORT, f"no pack is called `{name}`", span, help=help)
        return pack

    def unroll(self) -> None:
        """Find every block. Parameters must have their values by now."""
        for unit in self.units.values():
            for path, tree in unit.pack.trees.items():
                runs = unit.is_root and unit.pack.only in (None, path)
                self._unroll(unit, tree.items, Scope(unit), runs, inside_loop=False)

    def _unroll(
        self, unit: Unit, items: Iterable[syntax.Item], scope: Scope, runs: bool, inside_loop: bool
    ) -> None:
        context = self._context
        for item in items:
            kinds = {type(node) for node in _blocks_in(item)}
            part: Part = "test" if kinds == {syntax.Test} else "check"
            with context.faults.of(part) as faults, context.attempt(item.span):
                if isinstance(item, syntax.Block):
                    self._add(unit, item, scope, runs)
                elif isinstance(item, syntax.Loop):
                    for inner in context.iterate(item.targets, item.over, scope):
                        self._unroll(unit, item.items, _with_lets(item, inner), runs, True)
                elif inside_loop and isinstance(item, syntax.Import | syntax.Param):
                    message = f"`{type(item).__name__.lower()}` cannot stand inside a loop"
                    raise SourceError(Code.SYNTAX, message, item.span, help="move it to the top")
            if faults and context.maybe_target:
                for node in _blocks_in(item):
                    _stand_in(
                        Block(unit, node.name.span.text.strip('"'), node, scope, runs), faults[0]
                    )

    def _add(self, unit: Unit, node: syntax.Block, scope: Scope, runs: bool) -> None:
        count = self._unrolled[type(node)] = self._unrolled.get(type(node), 0) + 1
        if count > MAX_CHECKS:
            message = f"there are more than the limit of {MAX_CHECKS:,} {type(node).__name__}s"
            raise LimitReached(message, node.name.span, "measure a table with one Check")
        try:
            name = self._context.text(node.name, scope)
        except Undecided:
            unit.undecided = True
            unit.blocks.append(Block(unit, node.name.span.text, node, scope, runs))
            return
        block = Block(unit, name, node, scope, runs)
        if not isinstance(node, syntax.Test):
            if not _BLOCK_NAME.fullmatch(name):
                message = f"`{name[:140]}` cannot name a {type(node).__name__.lower()}"
                help = "use up to 128 letters, digits, `_` and `.`, and put other text in `title`"
                raise SourceError(Code.BAD_VALUE, message, node.name.span, help=help)
            first = unit.named.setdefault(name, block)
            if first is not block:
                raise _duplicate(name, node.name.span, first.node.name.span)
        unit.blocks.append(block)


def _blocks_in(item: syntax.Item) -> Iterator[syntax.Block]:
    if isinstance(item, syntax.Block):
        yield item
    elif isinstance(item, syntax.Loop):
        for inner in item.items:
            yield from _blocks_in(inner)


def _stand_in(block: Block, fault: Diagnostic) -> None:
    """Keep a block that could not be unrolled, under its name as written, so that none is lost."""
    is_test = isinstance(block.node, syntax.Test)
    kept = block if is_test else block.unit.named.setdefault(block.name, block)
    kept.fault = kept.fault or fault
    if kept is block:
        block.unit.blocks.append(block)


def _with_lets(loop: syntax.Loop, scope: Scope) -> Scope:
    names: dict[str, Value | Binding] = dict(scope.local)
    inner, places = Scope(scope.namespace, names), {word.text: word.span for word in loop.targets}
    for item in loop.items:
        if isinstance(item, syntax.Let):
            _claim(places, item.name)
            names[item.name.text] = _binding(item, inner)
    return inner


def _binding(definition: syntax.Let, scope: Scope) -> Binding:
    places: dict[str, Span] = {}
    for parameter in definition.parameters if isinstance(definition, syntax.Function) else ():
        _claim(places, parameter.name)
    return Binding(definition, scope)


def _claim(places: dict[str, Span], name: syntax.Word) -> None:
    if name.text in _RESERVED:
        message = f"`{name.text}` is a built-in name"
        raise SourceError(Code.DUPLICATE, message, name.span, help="choose another")
    if name.text in places:
        raise _duplicate(name.text, name.span, places[name.text])
    places[name.text] = name.span


def _duplicate(name: str, span: Span, first: Span) -> SourceError:
    message = f"`{name}` is defined twice"
    if first is span:
        help = 'put the loop\'s variable into the name: "gate_${n}"'
        return SourceError(Code.DUPLICATE, message, span, "in each turn of the loop", help=help)
    return SourceError(Code.DUPLICATE, message, span, also=[Label(first, "first defined here")])

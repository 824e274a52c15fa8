"""What one release of a pack defines, with its loops unrolled and its names worked out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rimm_compiler.language import LANGUAGE
from rimm_compiler.lowering.clauses import DEFAULT_EVERY_MS
from rimm_compiler.lowering.lowerer import Lowerer
from rimm_compiler.lowering.units import Linker
from rimm_compiler.pack import Pack, Resolver, shipped_pack
from rimm_compiler.plugins import Catalog, load_catalog
from rimm_dsl import syntax, values
from rimm_dsl.clauses import BASELINE_SCOPES, SEVERITIES
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.evaluator import LimitReached
from rimm_registry.diffing.terms import Expander, Place, Term, constant, listed, word

_CHOICES = {"severity": SEVERITIES, "baseline": BASELINE_SCOPES, "on": ("demand", "snapshot")}
_DEFAULTS = {
    "every": values.Duration(DEFAULT_EVERY_MS),
    "severity": values.String("medium"),
    "baseline": values.String("auto"),
    "priority": values.Integer(0),
    "sample": values.Percentage(100),
}


@dataclass(frozen=True)
class Side:
    """A pack, and where its imports and primitives come from."""

    pack: Pack
    resolve: Resolver = shipped_pack
    catalog: Catalog = field(default_factory=load_catalog)


Clauses = dict[str, Term]
Meaning = dict[tuple[str, str], Clauses]
"""By kind and name. An export, a parameter or a dependency has the one clause `value`."""


def _clause(expander: Expander, clause: syntax.Clause, place: Place) -> Term:
    keyword, node = clause.keyword.text, clause.value
    is_choice = isinstance(node, syntax.Name) and node.text in _CHOICES.get(keyword, ())
    if isinstance(node, syntax.Name) and is_choice and node.text not in place.local:
        return constant(values.String(node.text)) or word(node.text)
    parts = [
        word(x.text) if isinstance(x, syntax.Word) else expander.term(x, place)
        for x in clause.children()
        if x is not clause.keyword and isinstance(x, syntax.Word | syntax.Expression)
    ]
    return parts[0] if len(parts) == 1 else listed(parts)


def _clauses(expander: Expander, block: syntax.Block, place: Place) -> Clauses:
    found: dict[str, list[Term]] = {}
    for clause in block.clauses:
        found.setdefault(clause.keyword.text, []).append(_clause(expander, clause, place))
    defaults = {name: term for name, value in _DEFAULTS.items() if (term := constant(value))}
    return defaults | {
        x: terms[0] if len(terms) == 1 else listed(terms) for x, terms in found.items()
    }


def _blocks(
    expander: Expander, items: Iterable[syntax.Item], place: Place, loops: Term | None = None
) -> Iterator[tuple[tuple[str, str], Clauses]]:
    for item in items:
        if isinstance(item, syntax.Block):
            term = expander.term(item.name, place)
            name = term.value.value if isinstance(term.value, values.String) else None
            key = type(item).__name__.lower(), name or item.name.span.text.strip('"')
            # Where a kernel decides its name, or whether it exists, that counts as a clause.
            deciders = ({"for": loops} if loops else {}) | ({} if name else {"name": term})
            yield key, _clauses(expander, item, place) | deciders
        elif isinstance(item, syntax.Loop):
            lets = [inner for inner in item.items if isinstance(inner, syntax.Let)]
            over = expander.term(item.over, place)
            is_decided = over.items is not None or over.is_constant
            inner_loops = loops if is_decided else listed([loops, over]) if loops else over
            for names in expander.turns(item.targets, item.over, place):
                yield from _blocks(expander, item.items, place.within(names, lets), inner_loops)


def _meaning(side: Side) -> Meaning:
    context, meaning = Lowerer(LANGUAGE, None, side.catalog), Meaning()
    (unit,), expander = Linker(context, [side.pack], side.resolve).link(), Expander(context)
    for tree in side.pack.trees.values():
        for key, clauses in _blocks(expander, tree.items, Place(unit)):
            twin = meaning.get(
                key, {}
            )  # Tests may share a name, as may blocks that a kernel names.
            both = {x: listed([twin[x], term]) for x, term in clauses.items() if x in twin}
            meaning[key] = twin | clauses | both
    for name, binding in unit.bindings.items():
        is_parameter = isinstance(binding.definition, syntax.Param)
        if is_parameter or binding.definition.exported:
            kind = "parameter" if is_parameter else "export"
            meaning[kind, name] = {"value": expander.of_binding(binding)}
    for name, versions in side.pack.manifest.dependencies.items() if side.pack.manifest else ():
        meaning["dependency", name] = {"value": word(versions)}
    return meaning


def meaning_of(side: Side) -> Meaning:
    try:
        return _meaning(side)
    except (LimitReached, RecursionError):
        cause = f"{side.pack.name} {side.pack.version} is too large or too deeply nested to compare"
        raise RimmError(
            cause, "Make its loops and its chains of `let` shorter.", ErrorKind.LIMIT
        ) from None

"""Expressions with every name replaced by what it stands for, so that two can be compared."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.files import pack_file
from rimm_dsl import syntax, values
from rimm_dsl.diagnostics import SourceError, Undecided
from rimm_dsl.errors import RimmError
from rimm_dsl.evaluator import MAX_LIST_ITEMS
from rimm_dsl.scope import Binding, Namespace, Scope

_UNITS: dict[type, tuple[tuple[int, str], ...]] = {
    values.Duration: ((86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")),
    values.Size: ((1 << 20, "MiB"), (1 << 10, "KiB")),
    values.Percentage: ((1, "%"),),
}


@dataclass(frozen=True)
class Term:
    """Two terms are equal if they mean the same on every kernel."""

    digest: bytes
    text: str = field(compare=False)
    """For people: the value if it is a constant, and else the source."""
    value: values.Value | None = field(default=None, compare=False)
    """Set if it is a constant, or a symbol, whose name can go into a string."""
    is_constant: bool = field(default=False, compare=False)
    items: "tuple[Term, ...] | None" = field(default=None, compare=False)
    """Set if it is a list whose length no kernel decides."""
    possible: "tuple[Term, ...] | None" = field(default=None, compare=False)
    """Set if it is a choice among such lists: the items of them all."""
    function: str = field(default="", compare=False)
    arguments: "Mapping[str, Term]" = field(default_factory=dict, compare=False)

    @property
    def number(self) -> int | None:
        word = self.value.word if isinstance(self.value, values.Numeric) else None
        return word if isinstance(word, int) else None

    def flat(self) -> "Iterator[Term]":
        if self.items is None:
            yield self
        for item in self.items or ():
            yield from item.flat()


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(
        repr([x.digest if isinstance(x, Term) else x for x in parts]).encode()
    ).digest()


def word(text: str) -> Term:
    return Term(_digest("word", text), text)


def _short(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:79]}…"


def listed(items: Iterable[Term]) -> Term:
    items = tuple(items)
    value = values.List(tuple(item.value or values.Unknown() for item in items))
    text = _short(f"[{', '.join(item.text for item in items[:40])}]")
    return Term(_digest("list", *items), text, value, all(x.is_constant for x in items), items)


def _number_text(kind: type, number: int) -> str:
    for size, unit in _UNITS.get(kind, ()):
        if number % size == 0 and (number or size == 1):
            return f"{number // size}{unit}"
    return str(number) if number < 4096 else hex(number)


def constant(value: values.Value) -> Term | None:
    match value:
        case values.Boolean(word=int(truth)):
            return Term(_digest("truth", truth), str(bool(truth)).lower(), value, True)
        case values.Numeric(word=int(number)):
            return Term(_digest("number", number), _number_text(type(value), number), value, True)
        case values.String(value=text):
            return Term(_digest("text", text), _short(f'"{text}"'), value, True)
        case values.Range(start=int(start), length=int(length), each=None):
            return Term(
                _digest("range", start, length), f"{start} .. {start + length}", value, True
            )
        case values.List():
            items = [term for item in value.items if (term := constant(item))]
            return listed(items) if len(items) == len(value.items) else None
    return None


@dataclass(frozen=True)
class Place:
    """Where an expression stands: its pack, and the variables and `let`s of the loops around it."""

    namespace: Namespace
    local: "dict[str, Term | tuple[syntax.Let, Place]]" = field(default_factory=dict)

    def within(self, names: Mapping[str, Term], lets: Iterable[syntax.Let] = ()) -> "Place":
        inner = Place(self.namespace, {**self.local, **names})
        inner.local.update({let.name.text: (let, inner) for let in lets})
        return inner


class Expander:
    """Works out terms. It evaluates only what is made of constants, and so needs no kernel."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._bindings: dict[Binding, Term] = {}
        self._entered: set[int] = set()
        self._files: dict[tuple[int, str], str | None] = {}

    def of_binding(self, binding: Binding) -> Term:
        if binding not in self._bindings:
            self._bindings[binding] = word("itself")  # What a faulty `let` would meet.
            place = Place(binding.scope.namespace)
            self._bindings[binding] = self.term(binding.definition.value, place)
        return self._bindings[binding]

    def _name(self, name: str, place: Place) -> Term:
        if isinstance(found := place.local.get(name), tuple):
            let, home = found
            if isinstance(known := home.local[name], Term):
                return known
            home.local[name] = word("itself")
            home.local[name] = found = self.term(let.value, home)
        if found:
            return found
        binding = Scope(place.namespace).find(name)
        return self.of_binding(binding) if isinstance(binding, Binding) else word(name)

    def term(self, node: syntax.Expression, place: Place) -> Term:
        self._context.spend(1, node.span)
        match node:
            case syntax.Name():
                return self._name(node.text, place)
            case syntax.Group():
                return self.term(node.inner, place)
            case syntax.ListOf():
                return listed(self.term(item, place) for item in node.items)
            case syntax.Comprehension():
                return self._comprehension(node, place)
            case syntax.String():
                return self._string(node, place)
            case syntax.Symbol():
                names = [self._string(x, place) for x in (node.module, node.name) if x]
                text, name = "::".join(x.text.strip('"') for x in names), names[-1].value
                return Term(_digest("symbol", *names), f"@{text}", name)
            case syntax.Member(owner=syntax.Name(text=owner)) if owner not in place.local:
                if isinstance(space := Scope(place.namespace).find(owner), Namespace):
                    binding = space.bindings.get(node.name.text)
                    return (
                        self.of_binding(binding)
                        if binding
                        else word(f"{space.name}.{node.name.text}")
                    )
            case syntax.Call():
                return self._call(node, place)
        return self._operation(node, place)

    def _string(self, node: syntax.String, place: Place) -> Term:
        parts = [x if isinstance(x, str) else self._name(x.text, place) for x in node.parts]
        return self._evaluated(node, place) or Term(
            _digest("text", *parts), _short(node.span.one_line)
        )

    def _evaluated(self, node: syntax.Expression, place: Place) -> Term | None:
        names = {x.text for x in node.walk() if isinstance(x, syntax.Name)}
        local = names & set(place.local)
        known = {name: self._name(name, place).value or values.Unknown() for name in local}
        try:
            return constant(self._context.evaluate(node, Scope(place.namespace, known)))
        except (SourceError, Undecided):
            return None

    def _call(self, node: syntax.Call, place: Place) -> Term:
        arguments = {
            argument.name.text if argument.name else str(position): self.term(argument.value, place)
            for position, argument in enumerate(node.arguments)
        }
        is_constant = arguments and all(term.is_constant for term in arguments.values())
        if is_constant and (folded := self._evaluated(node, place)):
            return folded
        name = node.function.text
        if own := self._function(name, place):
            return self._applied(*own, arguments)
        arguments = {key: self._with_content(term, node) for key, term in arguments.items()}
        parts = [part for key in sorted(arguments) for part in (key, arguments[key])]
        text = _short(node.span.one_line)
        return Term(_digest("call", name, *parts), text, function=name, arguments=arguments)

    def _with_content(self, term: Term, call: syntax.Call) -> Term:
        """The name of one of the pack's files, such as a reference, stands for its content too.

        A plugin may read any of its arguments as a file, and need not be at hand to say which.
        """
        name = term.value.value if isinstance(term.value, values.String) else ""
        if not (term.is_constant and name and name.isprintable()):
            return term
        if (key := (id(call.span.source), name)) not in self._files:
            self._files[key] = None
            with suppress(RimmError):
                content = pack_file(self._context, call.span, name)
                self._files[key] = hashlib.sha256(content).hexdigest()
        if not (digest := self._files[key]):
            return term
        return Term(_digest("file", term, digest), f"{term.text} (content {digest[:12]})")

    def _function(self, name: str, place: Place) -> tuple[syntax.Function, Place] | None:
        """A pack's function of this name, and where it is defined."""
        match place.local.get(name):
            case (syntax.Function() as function, home):
                return function, home
            case None if binding := Scope(place.namespace).function(name):
                assert isinstance(binding.definition, syntax.Function)
                return binding.definition, Place(binding.scope.namespace)
        return None

    def _applied(self, function: syntax.Function, home: Place, given: Mapping[str, Term]) -> Term:
        """Its body, so that a change there shows in every Check that calls it."""
        if id(function) in self._entered:
            return word("itself")
        self._entered.add(id(function))
        names = {}
        for position, parameter in enumerate(function.parameters):
            name, default = parameter.name.text, parameter.default
            argument = given.get(name) or given.get(str(position))
            names[name] = argument or (self.term(default, home) if default else word(name))
        body = self.term(function.value, home.within(names))
        self._entered.remove(id(function))
        return body

    def _operation(self, node: syntax.Expression, place: Place) -> Term:
        words = [x.text for x in node.children() if isinstance(x, syntax.Word)]
        parts = [self.term(x, place) for x in node.children() if isinstance(x, syntax.Expression)]
        match node, parts:
            case syntax.Conditional(), [condition, then, otherwise] if condition.number is not None:
                return then if condition.number else otherwise
            case syntax.Index(), [Term(items=tuple(items)), Term(number=int(position))] if (
                0 <= position < len(items)
            ):
                return items[position]
            case syntax.Chain(), _ if {*words} == {"+"} and all(x.items is not None for x in parts):
                self._context.spend(sum(len(x.items or ()) for x in parts), node.span)
                return listed(item for part in parts for item in part.items or ())
        if all(part.is_constant for part in parts) and (folded := self._evaluated(node, place)):
            return folded
        term = Term(_digest(type(node).__name__, words, *parts), _short(node.span.one_line))
        lists = [x.possible if x.items is None else x.items for x in parts[1:]]
        if isinstance(node, syntax.Conditional) and None not in lists:
            return replace(
                term, possible=tuple(dict.fromkeys(x for one in lists for x in one or ()))
            )
        return term

    def turns(
        self, targets: tuple[syntax.Word, ...], over: syntax.Expression, place: Place
    ) -> Iterator[dict[str, Term]]:
        """The variables of each turn of a loop. Where a kernel decides, of each that may be."""
        whole = self.term(over, place)
        items: Iterable[Term] = [Term(_digest("each", whole), f"each of {whole.text}")]
        match whole.value:
            case _ if whole.items is not None:
                items = whole.items
            case _ if whole.possible is not None:
                items = whole.possible
            case values.Range(start=int(start), length=int(length)) if length <= MAX_LIST_ITEMS:
                items = filter(
                    None, map(constant, map(values.Integer, range(start, start + length)))
                )
        for item in items:
            self._context.spend(3 + len(place.local) // 16, over.span)
            parts = (item,) if len(targets) == 1 else item.items
            if parts is None or len(parts) != len(targets):
                parts = tuple(replace(item, digest=_digest(item, n)) for n in range(len(targets)))
            yield {target.text: part for target, part in zip(targets, parts, strict=True)}

    def _comprehension(self, node: syntax.Comprehension, place: Place) -> Term:
        whole, items = self.term(node.over, place), []
        is_decided = whole.items is not None or whole.is_constant
        for names in self.turns(node.targets, node.over, place):
            inner = place.within(names)
            keep = self.term(node.condition, inner) if node.condition else None
            if keep and keep.number is None:
                item, is_decided = self.term(node.item, inner), False
                items.append(Term(_digest("if", keep, item), item.text))
            elif not keep or keep.number:
                items.append(self.term(node.item, inner))
        if is_decided:
            return listed(items)
        return Term(_digest("some", whole, *items), _short(node.span.one_line))

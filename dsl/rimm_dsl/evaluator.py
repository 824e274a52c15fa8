"""Evaluates expressions, which is also the type check.

With no kernel, all that a kernel would decide is `Unknown`, and both branches of a choice are
checked. With one, the branch that is not taken is never looked at.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rimm_dsl import operators, syntax, values, words
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Missing, SourceError, Undecided, choose_from, did_you_mean
from rimm_dsl.operators import Operand
from rimm_dsl.parser import MAX_NESTING
from rimm_dsl.scope import Binding, Namespace, Scope
from rimm_dsl.signatures import Signature
from rimm_dsl.source import Span
from rimm_dsl.values import Absent, Boolean, List, Unknown, Value, expect_type

MAX_LIST_ITEMS = 1_000_000
MAX_STRING_LENGTH = 65_536
MAX_WORK = 5_000_000
MAX_SUGGESTIONS = 100

_UNITS: dict[str, type[values.Numeric]] = {
    kind.type_name: kind
    for kind in (values.Integer, values.Size, values.Duration, values.Percentage)
}


class LimitReached(Exception):
    """A limit on the whole compilation is passed, so nothing more is evaluated."""

    def __init__(self, message: str, span: Span, help: str) -> None:
        super().__init__(message)
        self.diagnostic = SourceError(Code.LIMIT, message, span, help=help).diagnostic


@dataclass(frozen=True)
class Hint:
    """What a bare word that is no `let` may stand for here: a kernel type, or one of `choices`."""

    types: bool = False
    choices: tuple[str, ...] = ()


PLAIN, TYPES = Hint(), Hint(types=True)


class Evaluator(ABC):
    def __init__(self) -> None:
        # The deepest expression that the parser allows has ten operators in each of its levels.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 50 * MAX_NESTING + 1000))
        self._work = 0
        self._suggestions = 0
        # A `let` is only being looked at, so a circle that this closes is none of the pack's.
        self._probing = False

    @abstractmethod
    def symbol(self, module: str | None, name: str, span: Span) -> Value:
        """`@name` or `@module::name`. Raises `Missing` if the kernel lacks it."""

    @abstractmethod
    def type_named(self, name: str, span: Span, scope: Scope) -> Value:
        """A type of the kernel. Raises `Missing` if it has none of this name."""

    @abstractmethod
    def call(self, call: syntax.Call, scope: Scope, hint: Hint) -> Value:
        """A built-in function."""

    def evaluate(self, node: syntax.Expression, scope: Scope, hint: Hint = PLAIN) -> Value:
        """The value, in which nothing is absent."""
        value = self.lenient(node, scope, hint)
        hole = value.hole if isinstance(value, List) else value
        if isinstance(hole, Absent):
            raise hole.error.with_traceback(None)
        return value

    def lenient(self, node: syntax.Expression, scope: Scope, hint: Hint = PLAIN) -> Value:
        """The value, which may be or hold something that this kernel lacks."""
        self.spend(1, node.span)
        try:
            value = self._evaluate(node, scope, hint)
        except Undecided:
            return Unknown()
        except words.TooComplex:
            message = f"this needs more than {words.MAX_OPERATIONS} operations during a scan, "
            message += f"or nests them over {words.MAX_DEPTH} deep"
            raise SourceError(Code.LIMIT, message, node.span) from None
        except RecursionError:
            message, help = "this is nested too deeply", "define each `let` before its use"
            raise SourceError(Code.LIMIT, message, node.span, help=help) from None
        return self._limited(value, node.span)

    def spend(self, work: int, span: Span) -> None:
        self._work += work
        if self._work > MAX_WORK:
            message = f"compiling this takes more than the limit of {MAX_WORK:,} operations"
            raise LimitReached(message, span, "make its loops shorter")

    def may_suggest(self) -> bool:
        """Near names are dear to find, so a flood of errors gets them only at first."""
        self._suggestions += 1
        return self._suggestions <= MAX_SUGGESTIONS

    def force(self, binding: Binding, use: Span) -> Value:
        if isinstance(binding.definition, syntax.Function):
            raise _not_called(binding.definition, use)
        if binding.evaluating:
            message = f"`{binding.definition.name.text}` is defined in terms of itself"
            raise SourceError(Code.CYCLE, message, use)
        if binding.outcome is None:
            binding.evaluating = True
            try:
                binding.outcome = self.lenient(binding.definition.value, binding.scope)
            except SourceError as error:
                if self._probing and error.code is Code.CYCLE:
                    raise
                binding.outcome = error
            finally:
                binding.evaluating = False
        if isinstance(binding.outcome, SourceError):
            raise binding.outcome.with_traceback(None)
        return binding.outcome

    @contextmanager
    def entering(
        self, function: Binding, call: syntax.Call | None, scope: Scope
    ) -> Iterator[Scope]:
        """The scope of a pack's function during a call. With no call, every argument is unknown.

        As in a list, an argument that the kernel lacks is an error only where it is used.
        """
        definition = function.definition
        assert isinstance(definition, syntax.Function)
        arguments: dict[str, Value] = {x.name.text: Unknown() for x in definition.parameters}
        given = Signature.of(definition).match(call) if call else {}
        arguments |= {x.name: self._item(value, scope, PLAIN) for x, value in given.items()}
        if call and function.evaluating:
            message = f"`{definition.name.text}` is called from within itself"
            help = "a function cannot be recursive: repeat with `[... for x in list]`"
            raise SourceError(Code.CYCLE, message, call.function.span, help=help)
        function.evaluating = True
        try:
            for parameter in definition.parameters:
                name = parameter.name.text
                if parameter.default and all(x.name != name for x in given):
                    default = self._item(parameter.default, function.scope, PLAIN)
                    arguments[name] = default if call else Unknown()
            self.spend(len(arguments) + len(function.scope.local) // 16, definition.name.span)
            yield function.scope.extended(arguments)
        except SourceError as error:
            if call:
                error.leaving(definition.span, call.span)
            raise
        finally:
            function.evaluating = False

    def text(self, node: syntax.String, scope: Scope) -> str:
        return "".join(x if isinstance(x, str) else self._inserted(x, scope) for x in node.parts)

    def iterate(
        self, targets: tuple[syntax.Word, ...], over: syntax.Expression, scope: Scope
    ) -> Iterator[Scope]:
        """The scope of each turn of a loop. Over an unknown list, one turn checks the body."""
        whole = self.lenient(over, scope)
        if isinstance(whole, Absent):
            raise whole.error
        items: Iterator[Value]
        if isinstance(whole, List):
            items = iter(whole.items)
        elif isinstance(whole, Unknown):
            items = iter([whole])
        elif isinstance(whole, values.Range) and not whole.of_addresses:
            start, end = (values.Integer(x).constant(over.span) for x in (whole.start, whole.end))
            if end - start > MAX_LIST_ITEMS:
                message = f"this loop has more than the limit of {MAX_LIST_ITEMS:,} turns"
                raise SourceError(Code.LIMIT, message, over.span)
            items = map(values.Integer, range(start, end))
        else:
            message = "a loop runs over a list or a range of integers"
            raise SourceError(Code.TYPE_MISMATCH, message, over.span, f"this is {whole.described}")
        for item in items:
            self.spend(3 + len(scope.local) // 16, over.span)
            parts = item.items if isinstance(item, List) and len(targets) > 1 else (item,)
            if isinstance(item, Unknown):
                parts = (item,) * len(targets)
            if len(parts) != len(targets):
                message = f"each item must be a list of {len(targets)}, one for each name"
                raise SourceError(Code.TYPE_MISMATCH, message, over.span)
            yield scope.extended({x.text: part for x, part in zip(targets, parts, strict=True)})

    def _limited(self, value: Value, span: Span) -> Value:
        if isinstance(value, List):
            self.spend(value.weight // 16, span)
            if value.weight > MAX_LIST_ITEMS:
                message = f"this list has more than the limit of {MAX_LIST_ITEMS:,} items"
                raise SourceError(Code.LIMIT, message, span)
            if value.depth > MAX_NESTING:
                message = f"this list is nested deeper than the limit of {MAX_NESTING}"
                raise SourceError(Code.LIMIT, message, span)
        if isinstance(value, values.String) and len(value.value) > MAX_STRING_LENGTH:
            message = f"this string has more than the limit of {MAX_STRING_LENGTH:,} characters"
            raise SourceError(Code.LIMIT, message, span)
        return value

    def _evaluate(self, node: syntax.Expression, scope: Scope, hint: Hint) -> Value:
        match node:
            case syntax.Number():
                return _UNITS[node.unit](node.value)
            case syntax.Name():
                return self._name(node, scope, hint)
            case syntax.Call() if function := scope.function(node.function.text):
                with self.entering(function, node, scope) as inside:
                    return self.lenient(function.definition.value, inside, hint)
            case syntax.Call():
                return self.call(node, scope, hint)
            case syntax.Chain():
                return self._chain(node, scope)
            case syntax.Symbol():
                module = self.text(node.module, scope) if node.module else None
                return self.symbol(module, self.text(node.name, scope), node.span)
            case syntax.String():
                return values.String(self.text(node, scope))
            case syntax.Boolean():
                return Boolean(int(node.value))
            case syntax.Group():
                return self.lenient(node.inner, scope, hint)
            case syntax.ListOf():
                return List(tuple(self._item(item, scope, hint) for item in node.items))
            case syntax.Comprehension():
                return self._comprehension(node, scope)
            case syntax.Unary():
                return operators.unary(node.operator.text, self._operand(node.operand, scope))
            case syntax.Conditional():
                return self._conditional(node, scope, hint)
            case syntax.Member():
                return self._member(node, scope)
            case syntax.Index():
                owner = self.lenient(node.owner, scope)
                if isinstance(owner, Absent):
                    return owner
                position = self.evaluate(node.index, scope)
                expect_type(position, ("integer",), node.index.span, "an index")
                assert isinstance(position, values.Integer)
                return owner.index(position.constant(node.index.span), node.index.span)
        raise AssertionError(node)

    def _operand(self, node: syntax.Expression, scope: Scope) -> Operand:
        return Operand(self.evaluate(node, scope), node.span)

    def _item(self, node: syntax.Expression, scope: Scope, hint: Hint) -> Value:
        try:
            return self.lenient(node, scope, hint)
        except Missing as error:
            name = self.text(node.name, scope) if isinstance(node, syntax.Symbol) else None
            return Absent(error, name)

    def _inserted(self, name: syntax.Name, scope: Scope) -> str:
        value = self._name(name, scope, PLAIN)
        text = value.text()
        if text is None:
            message = f"{value.described} like this cannot be put into a string"
            raise SourceError(Code.TYPE_MISMATCH, message, name.span)
        self.spend(len(text) // 64, name.span)
        return text

    def _name(self, node: syntax.Name, scope: Scope, hint: Hint) -> Value:
        name, found = node.text, scope.find(node.text)
        if name in hint.choices and name not in scope.local:
            return self._own_choice(found, node.span, hint) or values.String(name)
        if isinstance(found, Binding):
            return self.force(found, node.span)
        if isinstance(found, Namespace):
            message, help = f"`{name}` is an import, not a value", f"write `{name}.NAME`"
            raise SourceError(Code.TYPE_MISMATCH, message, node.span, help=help)
        if found is not None:
            return found
        if name in values.REGISTERS:
            return values.Register(name)
        if scope.incomplete:
            raise Undecided
        if hint.types:
            return self.type_named(name, node.span, scope)
        if function := scope.function(name):
            return self.force(function, node.span)
        help = f'a kernel symbol is written `@{name}`, and text is written `"{name}"`'
        if hint.choices:
            help = choose_from(name, hint.choices)
        elif self.may_suggest():
            help = did_you_mean(name, [*scope.names(), *values.REGISTERS], help)
        raise SourceError(Code.UNKNOWN_NAME, f"unknown name `{name}`", node.span, help=help)

    def _own_choice(self, found: object, use: Span, hint: Hint) -> Value | None:
        """A `let` that holds one of the choices keeps its meaning when its name becomes one too."""
        if not isinstance(found, Binding):
            return None
        was_probing, self._probing = self._probing, True
        try:
            value = self.force(found, use)
        except SourceError:
            return None
        finally:
            self._probing = was_probing
        is_word = isinstance(value, values.String | values.Register)
        return value if is_word and value.text() in hint.choices else None

    def _member(self, node: syntax.Member, scope: Scope) -> Value:
        name, span = node.name.text, node.name.span
        space = scope.find(node.owner.text) if isinstance(node.owner, syntax.Name) else None
        if not isinstance(space, Namespace):
            return self.evaluate(node.owner, scope, TYPES).member(name, span)
        if name in space.bindings:
            return self.force(space.bindings[name], span)
        if space.incomplete:
            raise Undecided
        help = did_you_mean(name, space.bindings)
        raise SourceError(Code.UNKNOWN_NAME, f"`{space.name}` has no `{name}`", span, help=help)

    def _chain(self, node: syntax.Chain, scope: Scope) -> Value:
        # Joining lists passes on what is absent from them, for a loop to ask about.
        def operand(part: syntax.Expression, operator: str) -> Operand:
            value = (self.lenient if operator == "+" else self.evaluate)(part, scope)
            if isinstance(value, Absent):
                raise value.error.with_traceback(None)
            return Operand(value, part.span)

        left = operand(node.operands[0], node.operators[0].text)
        for operator, part in zip(node.operators, node.operands[1:], strict=True):
            settled = {"and": 0, "or": 1}.get(operator.text)
            if isinstance(left.value, Boolean) and left.value.word == settled:
                break
            right = operand(part, operator.text)
            span = left.span.to(right.span)
            try:
                value = operators.binary(operator.text, left, right, operator.span)
            except Undecided:
                value = Unknown()
            left = Operand(self._limited(value, span), span)
        return left.value

    def condition(self, node: syntax.Expression, scope: Scope) -> Boolean:
        return _as_condition(self.evaluate(node, scope), node.span)

    def _conditional(self, node: syntax.Conditional, scope: Scope, hint: Hint) -> Value:
        if isinstance(decider := self.evaluate(node.condition, scope), values.Deferred):
            a, b = (self.evaluate(branch, scope, hint) for branch in (node.then, node.otherwise))
            return Unknown() if Unknown() in (a, b) else decider.choose(a, b)
        condition = _as_condition(decider, node.condition.span)
        if isinstance(condition.word, int):
            return self.lenient(node.then if condition.word else node.otherwise, scope, hint)
        a, b = (self.evaluate(branch, scope, hint) for branch in (node.then, node.otherwise))
        if not condition.word.decided:
            raise Undecided
        if isinstance(a, values.Range) and isinstance(b, values.Range) and not (a.each or b.each):
            start = words.choose(condition.word, a.start, b.start)
            length = words.choose(condition.word, a.length, b.length)
            return values.Range(start, length, a.of_addresses or b.of_addresses)
        if not isinstance(a, values.Numeric) or not isinstance(b, values.Numeric):
            condition.constant(node.condition.span)
        assert isinstance(a, values.Numeric) and isinstance(b, values.Numeric)
        kind = values.Address if isinstance(b, values.Address) else type(a)
        return kind(words.choose(condition.word, a.word, b.word))

    def _comprehension(self, node: syntax.Comprehension, scope: Scope) -> Value:
        items, decided = [], not isinstance(self.lenient(node.over, scope), Unknown)
        for inner in self.iterate(node.targets, node.over, scope):
            keep = 1
            try:
                if node.condition:
                    keep = self.condition(node.condition, inner).constant(node.condition.span)
            except Undecided:
                decided = False
            if keep:
                items.append(self._item(node.item, inner, PLAIN))
        return List(tuple(items)) if decided else Unknown()


def _as_condition(value: Value, span: Span) -> Boolean:
    if isinstance(value, Unknown):
        return Boolean(words.undecided("condition"))
    expect_type(value, ("boolean",), span, "a condition")
    assert isinstance(value, Boolean)
    return value


def _not_called(function: syntax.Function, use: Span) -> SourceError:
    message, help = f"`{use.one_line}` is a function", f"call it: `{Signature.of(function)}`"
    return SourceError(Code.TYPE_MISMATCH, message, use, help=help)

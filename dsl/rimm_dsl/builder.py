"""Makes syntax nodes as the parser reduces each rule of `grammar.lark`."""

from typing import Any

from lark import Transformer, v_args

from rimm_dsl import literals, syntax
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError
from rimm_dsl.source import Span
from rimm_dsl.syntax import Expression, Word

# The parser hands over each terminal as a `lark.Token` whose value is its `Span`.
Terminal = Any


def _word(token: Terminal) -> Word:
    return Word(span=token.value, text=token.value.text)


def _only(kind: type[Any], parts: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(part for part in parts if isinstance(part, kind))


def _between(first: Any, last: Any) -> Span:
    start, end = (x.span if isinstance(x, syntax.Node) else x.value for x in (first, last))
    return Span(start.source, start.start, end.end)


@v_args(inline=True)
class Builder(Transformer[Terminal, Any]):
    def file(self, *items: syntax.Item) -> tuple[syntax.Item, ...]:
        return items

    def import_(self, first: Terminal, name: Terminal, *alias: Terminal) -> syntax.Import:
        is_file = name.type == "STRING"
        return syntax.Import(
            span=_between(first, alias[-1] if alias else name),
            target=Word(span=name.value, text=name.value.text.strip('"')),
            is_file=is_file,
            alias=_word(alias[-1]) if alias else None,
        )

    def let(self, *parts: Any) -> syntax.Let:
        span, name = _between(parts[0], parts[-1]), _word(parts[-3])
        return syntax.Let(span=span, name=name, value=parts[-1], exported=len(parts) == 5)

    def function(self, *parts: Any) -> syntax.Function:
        exported = parts[0].type == "EXPORT"
        return syntax.Function(
            span=_between(parts[0], parts[-1]),
            name=_word(parts[2 if exported else 1]),
            parameters=_only(syntax.Parameter, parts),
            value=parts[-1],
            exported=exported,
        )

    def parameter(self, *parts: Any) -> syntax.Parameter:
        span, default = _between(parts[0], parts[-1]), parts[2] if len(parts) == 3 else None
        return syntax.Parameter(span=span, name=_word(parts[0]), default=default)

    def param(self, first: Terminal, name: Terminal, _: Terminal, value: Any) -> syntax.Param:
        return syntax.Param(span=_between(first, value), name=_word(name), value=value)

    def targets(self, *parts: Terminal) -> tuple[Word, ...]:
        return tuple(map(_word, parts[::2]))

    def loop(self, *parts: Any) -> syntax.Loop:
        span = _between(parts[0], parts[-1])
        return syntax.Loop(span=span, targets=parts[1], over=parts[3], items=parts[5:-1])

    def _block(self, kind: type[syntax.Block], parts: tuple[Any, ...]) -> syntax.Block:
        name = literals.string(parts[1].value)
        return kind(span=_between(parts[0], parts[-1]), name=name, clauses=parts[3:-1])

    def check(self, *parts: Any) -> syntax.Block:
        return self._block(syntax.Check, parts)

    def trigger(self, *parts: Any) -> syntax.Block:
        return self._block(syntax.Trigger, parts)

    def test(self, *parts: Any) -> syntax.Block:
        return self._block(syntax.Test, parts)

    def clause(self, keyword: Terminal, value: Expression) -> syntax.Clause:
        return syntax.Clause(span=_between(keyword, value), keyword=_word(keyword), value=value)

    def escalate(self, *parts: Any) -> syntax.Escalate:
        return syntax.Escalate(
            span=_between(parts[0], parts[-1]),
            keyword=_word(parts[0]),
            value=parts[1],
            scope=_word(parts[3]) if len(parts) == 6 else None,
            duration=parts[-1],
        )

    def given(self, first: Terminal, kind: Terminal, value: Expression) -> syntax.Given:
        span = _between(first, value)
        return syntax.Given(span=span, keyword=_word(first), kind=_word(kind), value=value)

    def outcome(self, first: Terminal, value: Expression, status: Terminal) -> syntax.Outcome:
        span = _between(first, status)
        return syntax.Outcome(span=span, keyword=_word(first), value=value, status=_word(status))

    def conditional(self, *parts: Any) -> Expression:
        span = _between(parts[0], parts[-1])
        return syntax.Conditional(span=span, condition=parts[1], then=parts[3], otherwise=parts[5])

    def _chain(self, *parts: Any) -> Expression:
        span, operators = _between(parts[0], parts[-1]), tuple(map(_word, parts[1::2]))
        return syntax.Chain(span=span, operands=parts[::2], operators=operators)

    def __default__(self, data: Any, children: list[Any], meta: Any) -> Any:
        # Lark's own helper rules, for repetition, start with an underscore; the rest are operators.
        if data.startswith("_"):
            return super().__default__(data, children, meta)  # type: ignore[no-untyped-call]
        return self._chain(*children)

    def unary(self, operator: Terminal, operand: Expression) -> Expression:
        span = _between(operator, operand)
        return syntax.Unary(span=span, operator=_word(operator), operand=operand)

    def member(self, owner: Expression, _: Terminal, name: Terminal) -> Expression:
        return syntax.Member(span=_between(owner, name), owner=owner, name=_word(name))

    def index(self, owner: Expression, _: Terminal, index: Any, last: Terminal) -> Expression:
        return syntax.Index(span=_between(owner, last), owner=owner, index=index)

    def number(self, token: Terminal) -> Expression:
        return literals.number(token.value)

    def string(self, token: Terminal) -> Expression:
        return literals.string(token.value)

    def symbol(self, token: Terminal) -> Expression:
        return literals.symbol(token.value)

    def boolean(self, token: Terminal) -> Expression:
        return syntax.Boolean(span=token.value, value=token.value.text == "true")

    def name(self, token: Terminal) -> Expression:
        return syntax.Name(span=token.value, text=token.value.text)

    def argument(self, *parts: Any) -> syntax.Argument:
        name = _word(parts[0]) if len(parts) == 3 else None
        return syntax.Argument(span=_between(parts[0], parts[-1]), name=name, value=parts[-1])

    def call(self, *parts: Any) -> Expression:
        span, arguments = _between(parts[0], parts[-1]), _only(syntax.Argument, parts)
        match parts[0]:
            case syntax.Name(text=name):
                pass
            case syntax.Member(owner=syntax.Name(text=namespace), name=Word(text=member)):
                name = f"{namespace}.{member}"
            case other:
                raise SourceError(Code.SYNTAX, "only a name can be called", other.span)
        function = Word(span=parts[0].span, text=name)
        return syntax.Call(span=span, function=function, arguments=arguments)

    def group(self, first: Terminal, inner: Expression, last: Terminal) -> Expression:
        return syntax.Group(span=_between(first, last), inner=inner)

    def list_of(self, *parts: Any) -> Expression:
        return syntax.ListOf(span=_between(parts[0], parts[-1]), items=_only(Expression, parts))

    def comprehension(self, *parts: Any) -> Expression:
        return syntax.Comprehension(
            span=_between(parts[0], parts[-1]),
            item=parts[1],
            targets=parts[3],
            over=parts[5],
            condition=parts[7] if len(parts) == 9 else None,
        )

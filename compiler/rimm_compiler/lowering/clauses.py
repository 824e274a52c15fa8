"""The clauses of each kind of block, and reading their values."""

from collections.abc import Iterable
from typing import TypedDict, TypeVar, cast

from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.measurement import Skip
from rimm_dsl import syntax, values
from rimm_dsl.clauses import CLAUSES, REPEATABLE, SEVERITIES, Severity
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Label, SourceError, Undecided, choose_from, either
from rimm_dsl.evaluator import Hint
from rimm_dsl.scope import Scope
from rimm_dsl.words import Expr

DEFAULT_EVERY_MS = 60_000
MAX_DURATION_MS = 366 * 86_400_000

V = TypeVar("V", bound=values.Value)
Choice = TypeVar("Choice", bound=str)


class Description(TypedDict):
    """The members that a Check and a trigger take from the same clauses."""

    title: str
    description: str
    tags: tuple[str, ...]
    references: tuple[str, ...]
    false_positives: tuple[str, ...]
    severity: Severity
    every_ms: int | None


class Clauses:
    """The clauses of one block. A faulty value is reported, and reads as if it were not given."""

    def __init__(self, context: Context, block: syntax.Block, scope: Scope) -> None:
        self.context, self.block, self.scope = context, block, scope
        self.kind = type(block).__name__.lower()
        self._found: dict[str, list[syntax.Clause]] = {}
        self._misspelt = False
        for clause in block.clauses:
            word, span = clause.keyword.text, clause.keyword.span
            if word not in CLAUSES[self.kind]:
                self._misspelt = True
                message = f"a {self.kind} has no clause `{word}`"
                help = choose_from(word, CLAUSES[self.kind])
                context.report(SourceError(Code.UNKNOWN_CLAUSE, message, span, help=help))
            elif word in self._found and word not in REPEATABLE[self.kind]:
                also = [Label(self._found[word][0].keyword.span, "first given here")]
                message = f"a {self.kind} has only one `{word}`"
                context.report(SourceError(Code.DUPLICATE, message, span, also=also))
            else:
                self._found.setdefault(word, []).append(clause)

    def __contains__(self, word: str) -> bool:
        return word in self._found

    def __getitem__(self, word: str) -> syntax.Clause:
        return self._found[word][0]

    def all(self, word: str) -> list[syntax.Clause]:
        return self._found.get(word, [])

    def require(self, word: str, example: str) -> bool:
        if word not in self and not self._misspelt:
            message, help = f"this {self.kind} has no `{word}`", f"add a line such as `{example}`"
            self.context.report(
                SourceError(Code.MISSING_CLAUSE, message, self.block.name.span, help=help)
            )
        return word in self

    def conflict(self, word: str, message: str, help: str = "", other: str = "") -> None:
        also = [Label(self[other].span, "because of this")] if other else []
        error = SourceError(Code.CLAUSE_CONFLICT, message, self[word].span, help=help, also=also)
        self.context.report(error)

    def typed(self, node: syntax.Expression, kinds: Iterable[type[V]], what: str) -> V:
        value = self.context.evaluate(node, self.scope)
        values.expect_type(value, tuple(kind.type_name for kind in kinds), node.span, what)
        return cast(V, value)

    def duration(self, node: syntax.Expression, what: str) -> int:
        milliseconds = self.typed(node, [values.Duration], what).constant(node.span)
        if not 0 < milliseconds <= MAX_DURATION_MS:
            raise SourceError(Code.BAD_VALUE, f"{what} must be from 1ms to 366d", node.span)
        return milliseconds

    def number(self, word: str, kind: type[values.Numeric], low: int, high: int) -> int | None:
        for clause in self.all(word):
            with self.context.attempt(span := clause.value.span):
                kinds = [kind, values.Integer] if kind is values.Size else [kind]
                number = self.typed(clause.value, kinds, f"`{word}`").constant(span)
                if not low <= number <= high:
                    unit = {"percentage": "%", "duration": "ms"}.get(kind.type_name, "")
                    message = f"`{word}` must be from {low}{unit} to {high}{unit}"
                    raise SourceError(Code.BAD_VALUE, message, span)
                return number
        return None

    def string(self, word: str) -> str:
        for clause in self.all(word):
            with self.context.attempt(clause.span):
                return self.typed(clause.value, [values.String], f"`{word}`").value
        return ""

    def strings(self, word: str) -> tuple[str, ...]:
        for clause in self.all(word):
            with self.context.attempt(span := clause.value.span):
                given: values.Value = self.typed(
                    clause.value, [values.List, values.String], f"`{word}`"
                )
                items = values.flatten(given)
                for item in items:
                    values.expect_type(item, ("string",), span, f"each of `{word}`")
                return tuple(item.text() or "" for item in items)
        return ()

    def choice(self, word: str, choices: tuple[Choice, ...]) -> Choice | None:
        for clause in self.all(word):
            with self.context.attempt(clause.span):
                value = self.context.evaluate(clause.value, self.scope, Hint(choices=choices))
                if isinstance(value, values.Unknown):
                    raise Undecided
                if not isinstance(value, values.String) or value.value not in choices:
                    message = f"`{word}` must be {either(f'`{x}`' for x in choices)}"
                    raise SourceError(Code.BAD_VALUE, message, clause.value.span)
                return value.value
        return None

    def description(self) -> Description:
        every_ms: int | None = DEFAULT_EVERY_MS
        for clause in self.all("every"):
            with self.context.attempt(clause.span):
                every_ms = self.duration(clause.value, "`every`")
        if self.choice("on", ("demand",)):
            every_ms = None
            if "every" in self:
                self.conflict("every", "what runs `on demand` has no schedule", other="on")
        return Description(
            title=self.string("title"),
            description=self.string("description"),
            tags=self.strings("tags"),
            references=self.strings("references"),
            false_positives=self.strings("false_positives"),
            severity=self.choice("severity", SEVERITIES) or "medium",
            every_ms=every_ms,
        )

    def guard(self) -> tuple[Expr, str] | None:
        """Raise `Skip` if a `when` is false. If only a scan can tell, give its word and reason."""
        if "otherwise" in self and "when" not in self:
            self.conflict(
                "otherwise", "`otherwise` gives the reason for a `when`, and there is none"
            )
        stated, pending = self.string("otherwise"), None
        for clause in self.all("when"):
            condition = self.context.condition(clause.value, self.scope)
            reason = stated or condition.why or f"`{clause.value.span.one_line}` is false"
            if condition.word == 0:
                raise Skip(reason)
            if isinstance(condition.word, Expr) and condition.word.decided:
                if self.kind == "trigger":
                    condition.constant(clause.value.span)
                pending = condition.word, reason
        return pending

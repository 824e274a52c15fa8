"""A call whose arguments are evaluated and of the right types."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from rimm_compiler.lowering.context import Context
from rimm_compiler.plugins import Plugin
from rimm_compiler.target import Target
from rimm_dsl import syntax, values
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError
from rimm_dsl.source import Span
from rimm_dsl.values import Value
from rimm_dsl.words import Word

V = TypeVar("V", bound=Value)
# Given a parameter's name, it gives what that parameter's type can encode.
Converter = Callable[["Call", str], object]


@dataclass(frozen=True)
class Call:
    context: Context
    node: syntax.Call
    values: dict[str, Value]
    spans: dict[str, Span]
    converters: Mapping[str, Converter]
    # While a converter runs, the primitive whose parameter it fills.
    primitive: Plugin | None = None

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def __getitem__(self, name: str) -> Value:
        return self.values[name]

    @property
    def target(self) -> Target:
        return self.context.target

    def span(self, name: str = "") -> Span:
        """Of the argument, if it was given, and otherwise of the whole call."""
        return self.spans.get(name, self.node.span)

    def error(
        self, name: str, message: str, help: str = "", code: Code = Code.BAD_VALUE
    ) -> SourceError:
        return SourceError(code, message, self.span(name), help=help)

    def get(self, name: str, kind: type[V]) -> V:
        """An argument that was given, which must be of the class `kind`."""
        return self._checked(name, self.values[name], kind)

    def each(self, name: str, kind: type[V]) -> list[V]:
        """An argument that is one `kind` or a list of them, at any depth. Empty if not given."""
        items = values.flatten(self.values[name]) if name in self else []
        return [self._checked(name, item, kind) for item in items]

    def word(self, name: str, default: Word = 0) -> Word:
        """An integer, size or address, which may be known only during a scan."""
        if name not in self:
            return default
        value = self.get(name, values.Numeric)
        return value.placed(self.span(name)) if isinstance(value, values.Address) else value.word

    def constant(self, name: str, default: int = 0, low: int = 0, high: int = 1 << 64) -> int:
        if name not in self:
            return default
        number = self.get(name, values.Numeric).constant(self.span(name))
        if not low <= number <= high:
            raise self.error(name, f"`{name}` must be from {low} to {high}, not {number}")
        return number

    def flag(self, name: str, default: bool = False) -> bool:
        if name not in self:
            return default
        return bool(self.get(name, values.Boolean).constant(self.span(name)))

    def string(self, name: str, default: str = "") -> str:
        """A string, a bare word or a register's name."""
        value = self.values.get(name, values.String(default))
        if isinstance(value, values.Register):
            return value.name
        return self._checked(name, value, values.String).value

    def _checked(self, name: str, value: Value, kind: type[V]) -> V:
        if not isinstance(value, kind):
            wanted = values.with_article(getattr(kind, "type_name", "number"))
            message = f"`{name}` takes {wanted}, not {value.described}"
            raise self.error(name, message, code=Code.TYPE_MISMATCH)
        return value

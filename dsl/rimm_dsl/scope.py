"""Where names are looked up: loop variables, then the pack, then what it imports."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from rimm_dsl import syntax
from rimm_dsl.diagnostics import SourceError
from rimm_dsl.values import Value


@dataclass(eq=False)
class Binding:
    """A `let` or `param`. It is evaluated when first used, and only once."""

    definition: syntax.Let
    scope: "Scope"
    outcome: Value | SourceError | None = None
    evaluating: bool = False


@dataclass(eq=False)
class Namespace:
    """The names of one pack. `imports` have an alias; the names of `opened` ones need none."""

    name: str
    bindings: dict[str, Binding] = field(default_factory=dict)
    imports: dict[str, "Namespace"] = field(default_factory=dict)
    opened: list["Namespace"] = field(default_factory=list)
    # It failed to load or parse, so a name that seems to be missing may not be.
    incomplete: bool = False


@dataclass(frozen=True)
class Scope:
    namespace: Namespace
    local: Mapping[str, Value | Binding] = field(default_factory=dict)

    def extended(self, names: Mapping[str, Value | Binding]) -> "Scope":
        return Scope(self.namespace, {**self.local, **names})

    def find(self, name: str) -> Value | Binding | Namespace | None:
        home = self.namespace
        for table in (self.local, home.bindings, home.imports, *(x.bindings for x in home.opened)):
            if name in table:
                return table[name]
        return None

    def names(self) -> Iterator[str]:
        home = self.namespace
        for table in (self.local, home.bindings, home.imports, *(x.bindings for x in home.opened)):
            yield from table

    @property
    def incomplete(self) -> bool:
        return any(space.incomplete for space in (self.namespace, *self.namespace.opened))

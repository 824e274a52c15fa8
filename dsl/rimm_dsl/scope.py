"""Where names are looked up: loop variables, then the pack, then what it imports."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from rimm_dsl import syntax
from rimm_dsl.diagnostics import SourceError
from rimm_dsl.values import Value


@dataclass(eq=False)
class Binding:
    """A `let` or `param`. Unless it is a function, it is evaluated once, when first used."""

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
        """What a name stands for where it is not called. A function does not hide a value."""
        found = (table[name] for table in self._tables() if name in table)
        return next((x for x in found if not _is_function(x)), None)

    def function(self, name: str) -> Binding | None:
        """The pack's function that a call of `name` or `alias.name` means, if there is one."""
        alias, _, name = name.rpartition(".")
        tables = self._tables()
        if alias:
            space = self.namespace.imports.get(alias)
            tables = (space.bindings,) if space else ()
        found = (table.get(name) for table in tables)
        return next((x for x in found if isinstance(x, Binding) and _is_function(x)), None)

    def names(self) -> Iterator[str]:
        for table in self._tables():
            yield from table

    def function_names(self) -> list[str]:
        imports = self.namespace.imports.items()
        prefixed = (f"{alias}.{name}" for alias, space in imports for name in space.bindings)
        return [name for name in (*self.names(), *prefixed) if self.function(name)]

    @property
    def incomplete(self) -> bool:
        return any(space.incomplete for space in (self.namespace, *self.namespace.opened))

    def may_lack(self, name: str) -> bool:
        """Whether the definition of `name` or `alias.name` may lie in what failed to load."""
        space = self.namespace.imports.get(name.rpartition(".")[0])
        return space.incomplete if space else self.incomplete

    def _tables(self) -> tuple[Mapping[str, Value | Binding | Namespace], ...]:
        home = self.namespace
        return (self.local, home.bindings, home.imports, *(x.bindings for x in home.opened))


def _is_function(found: object) -> bool:
    return isinstance(found, Binding) and isinstance(found.definition, syntax.Function)

"""How functions, tampers, measurements and systems join the language.

A module makes an `Extension`, and defines things with its decorators. `rimm_compiler.language`
lists the extensions. A plugin's is made from its manifest, by `compile_steps`.

A signature reads `name(a: address | range, b?: number, mode?: 'fast' | 'slow', c)`. `number` is an
integer or a size, `place` is an address or an integer, and a parameter that accepts `type` takes a
bare struct name. The function's docstring is what editors and the reference show.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from rimm_compiler import plan
from rimm_compiler.lowering.calls import Call, Converter
from rimm_compiler.lowering.changes import Change
from rimm_compiler.lowering.context import Context, SystemSymbols
from rimm_compiler.lowering.locate import Recipe
from rimm_compiler.lowering.measurement import Measurement
from rimm_compiler.plugins import Plugin
from rimm_compiler.plugins.manifest import BUILT_IN
from rimm_compiler.site import ApprovedFile
from rimm_compiler.target import Target
from rimm_dsl import syntax
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.evaluator import Hint
from rimm_dsl.scope import Scope
from rimm_dsl.signatures import Signature
from rimm_dsl.source import Span
from rimm_dsl.values import Value

Function = Callable[[Call], Value]
LazyFunction = Callable[[Context, syntax.Call, Scope, Hint], Value]
Tamper = Callable[[Call], list[Change]]
Measure = Callable[[Call], Measurement]
Lowering = Callable[[Call, Plugin], Measurement]
ModuleSymbols = Callable[[Context, str, str, Span], Value]

F = TypeVar("F")


@dataclass(frozen=True)
class Definition(Generic[F]):
    signature: Signature
    run: F


def built_in_name(written: str) -> str:
    """`rimm.name` is the built-in `name`, even where a pack or a plugin has taken that name."""
    return written.removeprefix(f"{BUILT_IN}.")


def _defining(table: dict[str, Definition[F]], text: str) -> Callable[[F], F]:
    def define(run: F) -> F:
        signature = Signature.parse(text, inspect.getdoc(run) or "")
        table[signature.name] = Definition(signature, run)
        return run

    return define


def _keeping(table: dict[str, F], key: str) -> Callable[[F], F]:
    return lambda run: table.setdefault(key, run)


class Extension:
    """What one module adds to the language."""

    def __init__(self) -> None:
        self.functions: dict[str, Definition[Function]] = {}
        self.lazy_functions: dict[str, Definition[LazyFunction]] = {}
        self.tampers: dict[str, Definition[Tamper]] = {}
        self.measurements: dict[str, Definition[Measure]] = {}
        self.lowerings: dict[str, Lowering] = {}
        self.converters: dict[str, Converter] = {}
        self.module_symbol: ModuleSymbols | None = None

    def function(self, signature: str) -> Callable[[Function], Function]:
        """It is not called while an argument depends on a kernel that was not given."""
        return _defining(self.functions, signature)

    def lazy_function(self, signature: str) -> Callable[[LazyFunction], LazyFunction]:
        """A function that evaluates its own arguments, and so may leave some out."""
        return _defining(self.lazy_functions, signature)

    def tamper(self, signature: str) -> Callable[[Tamper], Tamper]:
        """A call after `tamper`. It need not look at a `cpu` argument."""
        return _defining(self.tampers, signature)

    def measurement(self, signature: str) -> Callable[[Measure], Measure]:
        """A call after `measure` that is made of other primitives."""
        return _defining(self.measurements, signature)

    def lowering(self, primitive: str) -> Callable[[Lowering], Lowering]:
        """For a primitive, such as `rimm/walk`, that needs more than its manifest says."""
        return _keeping(self.lowerings, primitive)

    def converter(self, parameter_type: str) -> Callable[[Converter], Converter]:
        """Turns an argument into what that type of a manifest's parameter can encode."""
        return _keeping(self.converters, parameter_type)

    def module_symbols(self, resolve: ModuleSymbols) -> ModuleSymbols:
        """Gives the address of `@module::name`, or raises `Missing`."""
        self.module_symbol = resolve
        return resolve


@dataclass(frozen=True)
class System:
    """What the general parts need to know of an operating system or a hypervisor."""

    locate: Callable[[Context], Recipe]
    symbols: SystemSymbols
    owners: Callable[[Context], plan.Owners | None] = lambda _: None
    approved_module: Callable[[Context, ApprovedFile], plan.ApprovedModule | None] | None = None


def _merged(tables: Iterable[Mapping[str, F]]) -> dict[str, F]:
    merged: dict[str, F] = {}
    for table in tables:
        if twice := merged.keys() & table.keys():
            raise ValueError(f"two extensions define {', '.join(sorted(twice))}")
        merged |= table
    return merged


class Language:
    """All the extensions, and the systems by a Target's `os`.

    Every extension is there for every system, since a pack can be checked without a Target.
    """

    def __init__(self, extensions: Iterable[Extension], systems: Mapping[str, System]) -> None:
        parts = self._parts = list(extensions)
        self.functions = _merged(part.functions for part in parts)
        self.lazy_functions = _merged(part.lazy_functions for part in parts)
        self.tampers = _merged(part.tampers for part in parts)
        self.measurements = _merged(part.measurements for part in parts)
        self.lowerings = _merged(part.lowerings for part in parts)
        self.converters = _merged(part.converters for part in parts)
        (self.module_symbol,) = (part.module_symbol for part in parts if part.module_symbol)
        self._systems = systems

    def including(self, extensions: Iterable[Extension]) -> "Language":
        return Language([*self._parts, *extensions], self._systems)

    def system_of(self, target: Target) -> System:
        if target.os not in self._systems:
            cure = f"Compile for {' or '.join(name.title() for name in self._systems)}."
            raise RimmError(f"no recipe finds {target.name} in memory", cure, ErrorKind.UNSUPPORTED)
        return self._systems[target.os]

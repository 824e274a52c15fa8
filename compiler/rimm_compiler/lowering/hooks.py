"""Where functions, tampers, judges and parameter types join the language.

A subpackage of `rimm_compiler` extends the language by having a module called `language` that uses
these decorators. It is imported when the first compilation starts. A primitive that uses the
general judges needs none of this: its manifest is enough.

A signature reads `name(a: address | range, b?: number, mode?: 'fast' | 'slow', c)`. `number` is an
integer or a size, `place` is an address or an integer, and a parameter that accepts `type` takes a
bare struct name. The function's docstring is what editors and the reference show.
"""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from rimm_compiler.lowering.steps import Step
from rimm_dsl import syntax
from rimm_dsl.evaluator import Hint
from rimm_dsl.scope import Scope
from rimm_dsl.signatures import Signature
from rimm_dsl.source import Span
from rimm_dsl.values import Value

if TYPE_CHECKING:
    from rimm_compiler.lowering.calls import Call
    from rimm_compiler.lowering.context import Context
    from rimm_compiler.plugins import Plugin


@dataclass
class Measurement:
    """What `measure` lowers to. `judge` is as in the Bundle, and may hold steps and words.

    `step` runs last, after `before` and all that it or the judge refers to. `live` and `per_cpu`
    follow from the steps unless they are set. `extra` are more members for the Check.
    """

    step: Step | None
    judge: dict[str, Any]
    before: list[Step] = field(default_factory=list)
    may_expect: bool = False
    live: bool | None = None
    per_cpu: bool | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def steps(self) -> list[Step]:
        """The steps whose records are judged."""
        judged = [value for value in self.judge.values() if isinstance(value, Step)]
        return list(dict.fromkeys([*self.before, *judged, *([self.step] if self.step else [])]))


class Skip(Exception):
    """Raised while lowering a Check or a test that cannot run on this Target, with the reason."""


Change = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Definition(Generic[F]):
    signature: Signature
    run: F


Function = Callable[["Call"], Value]
Form = Callable[["Context", syntax.Call, Scope, Hint], Value]
Lowering = Callable[["Call", "Plugin"], Measurement]


@dataclass
class Registry:
    functions: dict[str, Definition[Function]] = field(default_factory=dict)
    forms: dict[str, Definition[Form]] = field(default_factory=dict)
    tampers: dict[str, Definition[Callable[["Call"], list[Change]]]] = field(default_factory=dict)
    measurements: dict[str, Definition[Callable[["Call"], Measurement]]] = field(
        default_factory=dict
    )
    lowerings: dict[str, Lowering] = field(default_factory=dict)
    parameter_types: dict[str, Callable[["Call", str], Any]] = field(default_factory=dict)
    locators: dict[str, Callable[["Context"], dict[str, Any]]] = field(default_factory=dict)
    module_symbols: Callable[["Context", str, str, Span], Value] | None = None


_registry = Registry()


@cache
def registry() -> Registry:
    """Everything that is registered."""
    for part in ("allowlist", "os.linux.code", "lowering", "walks"):
        importlib.import_module(f"rimm_compiler.{part}.language")
    for system in ("linux", "xen"):
        importlib.import_module(f"rimm_compiler.os.{system}.locate")
    return _registry


def _defining(table: dict[str, Any], text: str) -> Callable[[F], F]:
    def register(run: F) -> F:
        signature = Signature.parse(text, inspect.getdoc(run) or "")
        table[signature.name] = Definition(signature, run)
        return run

    return register


def _keeping(table: dict[str, Any], key: str) -> Callable[[F], F]:
    def register(run: F) -> F:
        table[key] = run
        return run

    return register


def function(signature: str) -> Callable[[F], F]:
    """`(call) -> Value`. It is not called while an argument depends on a kernel not given."""
    return _defining(_registry.functions, signature)


def form(signature: str) -> Callable[[F], F]:
    """`(context, syntax, scope, hint) -> Value`: a function that evaluates its own arguments."""
    return _defining(_registry.forms, signature)


def tamper(signature: str) -> Callable[[F], F]:
    """`(call) -> changes`, as in the Bundle but with words. A `cpu` argument is seen to."""
    return _defining(_registry.tampers, signature)


def measurement(signature: str) -> Callable[[F], F]:
    """`(call) -> Measurement`: a call after `measure` that is made of other primitives."""
    return _defining(_registry.measurements, signature)


def lowering(key: str) -> Callable[[F], F]:
    """`(call, plugin) -> Measurement`, for one primitive (`rimm/code`) or a judge (`same`)."""
    return _keeping(_registry.lowerings, key)


def parameter_type(name: str) -> Callable[[F], F]:
    """`(call, parameter's name) -> what that manifest type's `encode` is given`."""
    return _keeping(_registry.parameter_types, name)


def locator(os: str) -> Callable[[F], F]:
    """`(context) -> the Bundle's locate`, with a `value` or a `step` in place of `steps`."""
    return _keeping(_registry.locators, os)


def module_symbols(resolve: F) -> F:
    """`(context, module, name, span) -> Address` for `@module::name`, or raise `Missing`."""
    _registry.module_symbols = resolve
    return resolve

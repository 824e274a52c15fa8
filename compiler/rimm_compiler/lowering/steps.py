"""Steps, which refer to each other directly until a `Program` numbers them."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rimm_compiler.plugins import Plugin
from rimm_dsl.words import MASK, Expr, TooComplex

MAX_CHAIN = 64


def to_json(item: Any, number: Callable[["Step"], Any] = lambda step: step) -> Any:
    """`item` with each `Expr` as a list, and each `Step` as whatever `number` gives for it."""
    if isinstance(item, int | str):
        return item & MASK if type(item) is int else item
    if isinstance(item, Expr):
        return [item.operator, *(to_json(operand, number) for operand in item.operands)]
    if isinstance(item, Step):
        return number(item)
    if isinstance(item, dict):
        return {key: to_json(value, number) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [to_json(value, number) for value in item]
    return item


def word_of(item: Any) -> Any:
    """The word that `to_json` made `item` of. Anything else passes as it is."""
    if isinstance(item, list) and item and isinstance(item[0], str):
        return Expr(item[0], *map(word_of, item[1:]))
    return item


@dataclass(frozen=True)
class Reading:
    """A word of the kernel's memory, which is a claim: the kernel may have written anything there.

    A `sealed` one lies where the kernel writes only while it boots.
    """

    name: str
    is_pointer: bool = False
    sealed: bool = False
    varies: bool = False


@dataclass(frozen=True)
class Presence:
    """A thing that may rightly go. Given its address, `witness` has a record if it stays."""

    name: str
    witness: "Step"


class Step:
    """A Task template. Steps that measure the same thing are equal, and run once in a Check.

    `members` are those of the Bundle format, less `primitive`. Any of them may hold an `Expr`, and
    a `Step` wherever the format has a step's index. `arguments` are those that they were encoded
    from. `reading` and `presence` say what its record is, and make no difference between steps.
    """

    def __init__(self, plugin: Plugin, members: dict[str, Any], arguments: dict[str, Any]) -> None:
        self.plugin = plugin
        self.arguments = arguments
        self.reading: Reading | None = None
        self.presence: Presence | None = None
        self.members = {key: value for key, value in members.items() if value is not None}
        self.depth = 1

        def visit(needed: Step) -> str:
            self.depth = max(self.depth, needed.depth + 1)
            return needed.digest

        text = json.dumps([plugin.identity, to_json(self.members, visit)], sort_keys=True)
        self.digest: str = hashlib.sha256(text.encode()).hexdigest()
        if self.depth > MAX_CHAIN:
            raise TooComplex

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and self.digest == other.digest

    def having(self, **members: Any) -> "Step":
        """A copy with these members set: `each`, `only`, `label`, `if_empty`, `root`, `granule`."""
        return Step(self.plugin, self.members | members, self.arguments)

    def word(self, position: int = 0) -> Expr:
        """A `u64` of the first record's value; under `each`, of the current record's."""
        return Expr("word", self, position)

    def key(self) -> Expr:
        return Expr("key", self)

    def count(self) -> Expr:
        return Expr("count", self)


class Program:
    """The steps of one Check, probe or tamper, each after those that it needs."""

    def __init__(self, primitives: dict[str, Plugin]) -> None:
        self._primitives = primitives
        self._numbers: dict[Step, int] = {}
        self.sources: list[Step] = []
        self.steps: list[dict[str, Any]] = []

    def resolve(self, item: Any) -> Any:
        """`item` as plain JSON, adding every step that it refers to."""
        return to_json(item, self.add)

    def add(self, step: Step) -> int:
        if step not in self._numbers:
            self._numbers[step] = self._append(step)
        return self._numbers[step]

    def end_with(self, step: Step) -> None:
        if self.add(step) != len(self.steps) - 1:
            self._append(step)

    def _append(self, step: Step) -> int:
        members = self.resolve(step.members)
        self._primitives.setdefault(step.plugin.identity, step.plugin)
        primitive = list(self._primitives).index(step.plugin.identity)
        self.sources.append(step)
        self.steps.append({"primitive": primitive, **members})
        return len(self.steps) - 1

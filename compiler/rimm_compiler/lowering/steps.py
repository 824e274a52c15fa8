"""Steps, which refer to each other directly until a `Program` numbers them."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from rimm_compiler import plan
from rimm_compiler.plugins import Plugin, Template
from rimm_compiler.plugins.template import Entries
from rimm_dsl.words import CPU, AnyStep, Expr, Operand, TooComplex

MAX_CHAIN = 64


@dataclass(frozen=True)
class Reading:
    """A word of the kernel's memory, which is a claim: the kernel may have written anything there.

    A `read_only` one lies where the kernel writes only while it boots.
    """

    name: str
    is_pointer: bool = False
    read_only: bool = False
    varies: bool = False


@dataclass(frozen=True)
class Presence:
    """A thing that may rightly go. Given its address, `witness` has a record if it stays."""

    name: str
    witness: "Step"


class Step(AnyStep):
    """A call of a primitive. Steps that measure the same thing are equal, and run once in a Check.

    `arguments` are those that `template` was encoded from, and `needs` are the steps that it refers
    to. `reading` and `presence` say what its record is, and `compared` names arguments that a judge
    compares and that decide nothing else. Those three make no difference between steps.
    """

    def __init__(self, plugin: Plugin, template: Template, arguments: Mapping[str, object]) -> None:
        self.plugin = plugin
        self.template = template
        self.arguments = arguments
        self.reading: Reading | None = None
        self.presence: Presence | None = None
        self.compared: tuple[str, ...] = ()
        self.needs: list[Step] = steps_in(*template.inputs())
        self.depth: int = 1 + max((needed.depth for needed in self.needs), default=0)
        if self.depth > MAX_CHAIN:
            raise TooComplex
        # Comparing the templates of two long chains would visit a shared step once for each path.
        self._digest = hashlib.sha256(f"{plugin.identity} {template!r}".encode()).hexdigest()

    def __repr__(self) -> str:
        return f"<Step {self._digest}>"

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and self._digest == other._digest

    def having(
        self,
        *,
        each: "Step | None" = None,
        only: Expr | None = None,
        if_empty: plan.IfEmpty | None = None,
        root: plan.PageTables | None = None,
        granule: int | None = None,
        unsure: str = "",
        findings: bool = False,
        entries: Entries | None = None,
    ) -> "Step":
        """A copy in which the members that are given are set."""
        own = self.template
        template = replace(
            own,
            each=each or own.each,
            only=only or own.only,
            if_empty=if_empty or own.if_empty,
            root=root or own.root,
            granule=granule or own.granule,
            unsure=unsure or own.unsure,
            findings=findings or own.findings,
            entries=entries or own.entries,
        )
        return Step(self.plugin, template, self.arguments)

    @property
    def depends_on_cpu(self) -> bool:
        """Whether its Task, or what that measures, may differ from one CPU to the next."""
        by_primitive = self.plugin.manifest.task.per_cpu or self.template.root == "cpu"
        return by_primitive or uses_cpu(*self.template.inputs())

    def argument(self, name: str) -> object:
        """What the call gave for a parameter, or else its default."""
        return self.arguments.get(name, self.plugin.manifest.parameters[name].default)

    def word(self, position: int = 0) -> Expr:
        """A `u64` of the first record's value; under `each`, of the current record's."""
        return Expr("word", self, position)

    def key(self) -> Expr:
        return Expr("key", self)

    def count(self) -> Expr:
        return Expr("count", self)


def _parts(items: tuple[Operand | None, ...]) -> Iterator[Operand | None]:
    for item in items:
        yield from item.parts() if isinstance(item, Expr) else (item,)


def steps_in(*items: Operand | None) -> list[Step]:
    """The steps among `items`, and those that the words among them refer to directly."""
    return [part for part in _parts(items) if isinstance(part, Step)]


def uses_cpu(*items: Operand | None) -> bool:
    """Whether any of the words holds the number of the CPU that is being measured."""
    return CPU in _parts(items)

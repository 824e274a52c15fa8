"""A Task template, and how the parameters of a call are written into one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rimm_compiler import plan
from rimm_compiler.plugins.values import Range, add
from rimm_compiler.walks import Walk
from rimm_dsl.words import AnyStep, Expr, Word


@dataclass(frozen=True)
class Relocation:
    """A word to write into the parameters during a scan."""

    offset: int
    width: int
    value: Word


@dataclass(frozen=True)
class Words:
    """Words of a Task's table: once, or for each record of the step `each`."""

    words: tuple[Word, ...]
    each: AnyStep | None = None


DataPart = bytes | Words


@dataclass(frozen=True)
class Entries:
    """A `plan.Entries`, with its step."""

    modules: AnyStep | None = None


@dataclass(frozen=True)
class Template:
    """The members of a `plan.Step`, with words in place of expressions and steps of indexes."""

    parameters: bytes = b""
    relocations: tuple[Relocation, ...] = ()
    data: tuple[DataPart, ...] = ()
    span: Range | None = None
    split: bool = False
    granule: int | None = None
    root: plan.PageTables = "kernel"
    each: AnyStep | None = None
    only: Word | None = None
    if_empty: plan.IfEmpty | None = None
    unsure: str | None = None
    findings: bool = False
    entries: Entries | None = None

    def inputs(self) -> Iterator[Word | AnyStep | None]:
        """All that a scan has to work out before it can make the Task."""
        yield from (relocation.value for relocation in self.relocations)
        for part in self.data:
            if isinstance(part, Words):
                yield from (*part.words, part.each)
        if self.span:
            yield from (self.span.start, self.span.length)
        yield from (self.each, self.only, self.entries.modules if self.entries else None)


@dataclass
class Encoder:
    """The parameters and data of one Task template, as they are being written.

    `walk` is the last walk among the parameters so far, which the fields after it belong to.
    """

    span: Range | None = None
    parameters: bytearray = field(default_factory=bytearray)
    relocations: list[Relocation] = field(default_factory=list)
    data: list[DataPart] = field(default_factory=list)
    walk: Walk = field(default_factory=Walk)

    def number(self, value: Word, width: int) -> None:
        """Append an integer, or room for one that is only known at scan time."""
        if not isinstance(value, int):
            self.relocations.append(Relocation(len(self.parameters), width, value))
            value = 0
        self.parameters += value.to_bytes(width, "little")

    def table(self, parts: Iterable[DataPart]) -> None:
        """Append parts to the Task's table, and their size to its parameters."""
        size: Word = 0
        for part in parts:
            self.data.append(part)
            if isinstance(part, bytes):
                size = add(size, len(part))
            elif part.each is None:
                size = add(size, 8 * len(part.words))
            else:
                size = add(size, Expr("mul", Expr("count", part.each), 8 * len(part.words)))
        self.number(size, 4)

"""What a machine gives for steps, and what an expression comes to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self, TypeAlias

from rimm_compiler import plan

# The upper half of the address space, less the top, where small negative numbers lie.
_KERNEL_HALF = range(0xFF00 << 48, 0xFFFF_FFFF_FF00_0000)


class Address(int):
    """A number that is known to be an address. JSON spells it in hex, as a string."""

    written_as: str | None = None
    """The symbol that an expression named, of all that may share this address."""

    @classmethod
    def of(cls, value: int, written_as: str | None) -> Self:
        made = cls(value)
        made.written_as = written_as
        return made

    def __repr__(self) -> str:
        return hex(self)


class Enumerator(int):
    """The value of an enum, with its name in the kernel's source."""

    name: str

    @classmethod
    def of(cls, value: int, name: str) -> Self:
        made = cls(value)
        made.name = name
        return made


Cell: TypeAlias = "int | str | list[Cell] | dict[str, Cell] | None"
"""None stands for what could not be read, or what a null pointer would have led to."""
Row: TypeAlias = dict[str, Cell]


def word_cell(word: int) -> int:
    """A word of no known type, which is taken for an address if it looks like the kernel's."""
    return Address(word) if word in _KERNEL_HALF else word


@dataclass(frozen=True)
class Record:
    """`value` and `label` are None where the firmware withheld them."""

    key: int
    value: bytes | None
    label: str | None
    is_digest: bool
    finding: int | None

    @property
    def words(self) -> list[int]:
        content = self.value or b""
        return [int.from_bytes(content[at : at + 8], "little") for at in range(0, len(content), 8)]


@dataclass(frozen=True)
class Run:
    """One run of some steps. With `problems` it has no `values`, and may lack some records."""

    cpu: int | None
    values: list[int] | None
    records: list[Record]
    problems: list[str]
    withheld: bool


class Machine(Protocol):
    def run(
        self,
        steps: Sequence[plan.Step],
        values: Sequence[plan.Expression] = (),
        *,
        per_cpu: bool = False,
        given: Sequence[int] = (),
    ) -> list[Run]:
        """One run for each CPU, or for each given word, or else one.

        A run has the `values` that were asked for, or with none, its last step's records.
        """


@dataclass
class Answer:
    """Either one value, or rows. `problems` says why something is missing from them."""

    value: Cell = None
    columns: list[str] = field(default_factory=list)
    rows: list[Row] | None = None
    problems: list[str] = field(default_factory=list)

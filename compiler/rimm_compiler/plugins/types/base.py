"""What a parameter type provides: its language types, its bytes on the wire and its C view."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

from rimm_compiler.plugins.template import Encoder


class Options(Protocol):
    """What a manifest says of one parameter, as far as its type needs to know."""

    @property
    def required(self) -> bool: ...
    @property
    def min(self) -> int | None: ...
    @property
    def max(self) -> int | None: ...
    @property
    def choices(self) -> list[str]: ...
    @property
    def relative(self) -> bool: ...
    @property
    def row(self) -> int: ...


@dataclass(frozen=True)
class Slot:
    """One piece of a parameter, on the wire and in the generated C struct.

    A parameter with one unnamed slot is a plain member; otherwise it is a struct of its slots.
    The generated decoder refuses a number outside `low` to `high`.
    """

    name: str = ""
    width: int = 8
    low: int | None = None
    high: int | None = None
    text: bool = False  # `width` bytes of zero-padded text instead of a number
    row: int = 0  # if not 0, a table in the Task's data, in rows of this many bytes


def table_slot(row: int, name: str = "") -> Slot:
    """The slot that `Encoder.table` fills. C sees a `rimm_table`."""
    return Slot(name, width=4, row=row)


class ParameterType(ABC):
    name: str
    doc: str
    accepts: tuple[str, ...]  # the language's types
    options: tuple[str, ...] = ()  # which of a manifest's optional parameter keys apply
    libraries: tuple[str, ...] = ()  # folders of inspector-plugins/lib that its users link

    @abstractmethod
    def slots(self, parameter: Options) -> tuple[Slot, ...]:
        """The layout, in the order that `encode` writes it."""

    @abstractmethod
    def encode(self, parameter: Options, value: object, out: Encoder) -> None:
        """Write `value`, or raise ValueError with what is wrong ("must be ...")."""

    def encode_absent(self, parameter: Options, out: Encoder) -> None:
        """Write an optional parameter that the call left out: zeros, and so empty tables."""
        out.parameters += bytes(sum(slot.width for slot in self.slots(parameter)))

"""The changes that tampers and drills are made of."""

from dataclasses import dataclass

from rimm_compiler import plan
from rimm_compiler.lowering.program import Program
from rimm_dsl.words import MASK, Word


@dataclass(frozen=True)
class Memory:
    address: Word
    width: int = 1
    space: plan.AddressSpace = "memory"


@dataclass(frozen=True)
class Register:
    name: str


@dataclass(frozen=True)
class Msr:
    index: Word


@dataclass(frozen=True)
class Page:
    """The last-level page-table entry that maps an address."""

    address: Word


Place = Memory | Register | Msr | Page


@dataclass(frozen=True)
class Change:
    """Leaves `((old & ~clear) | set) ^ xor` in `place`."""

    place: Place
    clear: Word | None = None
    set: Word | None = None
    xor: Word | None = None

    def entry(self, program: Program) -> plan.Change:
        place = self.place
        address = program.expression(place.address) if isinstance(place, Memory | Page) else 0
        clear, set, xor = map(program.optional_expression, (self.clear, self.set, self.xor))
        match place:
            case Memory(_, width, space):
                return plan.MemoryChange(
                    kind=space, address=address, width=width, clear=clear, set=set, xor=xor
                )
            case Register(name):
                return plan.RegisterChange(name=name, clear=clear, set=set, xor=xor)
            case Msr(index):
                number = program.expression(index)
                return plan.MsrChange(index=number, clear=clear, set=set, xor=xor)
            case Page():
                return plan.PageChange(address=address, clear=clear, set=set, xor=xor)


def overwrite(place: Memory, value: Word) -> Change:
    """The change that leaves `value`, which must fit, in `place`."""
    return Change(place, clear=MASK >> 64 - 8 * place.width, set=value)


def overwrite_bytes(at: Word, content: bytes, space: plan.AddressSpace = "memory") -> list[Change]:
    chunks = {offset: content[offset : offset + 8] for offset in range(0, len(content), 8)}
    return [
        overwrite(Memory(at + offset, len(chunk), space), int.from_bytes(chunk, "little"))
        for offset, chunk in chunks.items()
    ]

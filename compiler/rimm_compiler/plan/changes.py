"""The inert changes that tests and drills make, and then undo."""

from typing import Annotated, Literal

from pydantic import Field

from rimm_compiler.plan.base import Model, OmittedIfNone, Width
from rimm_compiler.plan.expressions import Expression

AddressSpace = Literal["memory", "physical"]


class Edit(Model):
    """Leaves `((old & ~clear) | set) ^ xor`. Each is 0 if it is absent."""

    clear: OmittedIfNone[Expression] = None
    set: OmittedIfNone[Expression] = None
    xor: OmittedIfNone[Expression] = None


class MemoryChange(Edit):
    """Changes `width` bytes of virtual or physical memory."""

    kind: AddressSpace
    address: Expression
    width: Width


class RegisterChange(Edit):
    """Changes a register of one CPU."""

    kind: Literal["register"] = "register"
    name: str


class MsrChange(Edit):
    """Changes an MSR of one CPU."""

    kind: Literal["msr"] = "msr"
    index: Expression


class PageChange(Edit):
    """Changes the last-level page-table entry that maps an address."""

    kind: Literal["page"] = "page"
    address: Expression


Change = Annotated[
    MemoryChange | RegisterChange | MsrChange | PageChange, Field(discriminator="kind")
]

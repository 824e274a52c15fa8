"""Task templates, and the primitives that they call."""

from typing import Annotated, Literal

from pydantic import Field

from rimm_compiler.plan.base import (
    Hex,
    Index,
    Model,
    OmittedIfEmpty,
    OmittedIfNone,
    Unsigned,
    Width,
)
from rimm_compiler.plan.expressions import Expression

DEFAULT_GRANULE = 4096

# The kernel's own page tables, or those of the CPU's saved CR3.
PageTables = Literal["kernel", "cpu"]


class Cost(Model):
    """The first estimate of a Task's time."""

    fixed_ns: Unsigned
    per_kib_ns: Unsigned = 0


class LongRanges(Model):
    """A table of ranges of which a Task need not be given all.

    `sizes` are the offsets in the parameters of each table's size, up to and including this one's.
    """

    sizes: tuple[Index, ...]
    excuses: OmittedIfNone[Index] = None


class Primitive(Model):
    """A kind of measurement. The position of each of `findings` is its code."""

    name: str
    version: str
    abi: Hex
    # For people to read. The firmware holds a primitive to the manifest that it was built from.
    reveals: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()
    errors: OmittedIfEmpty[tuple[Index, ...]] = ()
    cpuless: OmittedIfEmpty[bool] = False
    common: OmittedIfEmpty[bool] = False
    long_ranges: OmittedIfNone[LongRanges] = None
    cost: Cost


class Relocation(Model):
    """A value to write into a step's parameters."""

    offset: Index
    width: Width
    value: Expression


class DataBytes(Model):
    """A part of a Task's table that is the same in every scan."""

    bytes: Hex


class DataWords(Model):
    """64-bit words of a Task's table: once, or for each record of the step `each`."""

    words: tuple[Expression, ...]
    each: OmittedIfNone[Index] = None


class Span(Model):
    """A range of addresses."""

    start: Expression
    length: Expression


class RootAt(Model):
    """The page tables whose top table is at this physical address."""

    at: Expression


class IfEmpty(Model):
    """How a Check ends if a step gives no record."""

    status: Literal["skipped", "error"]
    reason: str


class Entries(Model):
    """In code whose functions are known, only their entries are allowed.

    The step `modules` gives a record for each module, labelled with its name: where its code
    starts, that code's size, its exit function, and where each part of its data starts.
    """

    modules: OmittedIfNone[Index] = None


def _is_kernel(root: object) -> bool:
    return root == "kernel"


class Step(Model):
    """A Task template. Steps run in order, and each can use the records of those before it."""

    primitive: Index
    parameters: OmittedIfEmpty[Hex] = ""
    relocations: OmittedIfEmpty[tuple[Relocation, ...]] = ()
    data: OmittedIfEmpty[tuple[DataBytes | DataWords, ...]] = ()
    span: OmittedIfNone[Span] = None
    split: OmittedIfEmpty[bool] = False
    granule: OmittedIfNone[Annotated[int, Field(strict=True, ge=1, le=1 << 30)]] = None
    root: Annotated[PageTables | RootAt, Field(exclude_if=_is_kernel)] = "kernel"
    each: OmittedIfNone[Index] = None
    only: OmittedIfNone[Expression] = None
    label: OmittedIfNone[str] = None
    if_empty: OmittedIfNone[IfEmpty] = None
    unsure: OmittedIfNone[str] = None
    findings: OmittedIfEmpty[bool] = False
    entries: OmittedIfNone[Entries] = None

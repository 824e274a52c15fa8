"""The ways in which the runtime decides whether a Check's records are as they should be."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from rimm_compiler.plan.base import Hex, Index, Model, OmittedIfEmpty, OmittedIfNone, Unsigned
from rimm_compiler.plan.columns import Column
from rimm_compiler.plan.expressions import Expression
from rimm_compiler.plan.steps import DataBytes, DataWords, Entries, Step
from rimm_dsl.clauses import BaselineScope

JudgeKind = Literal[
    "baseline",
    "expect",
    "verdict",
    "same",
    "allow",
    "bytes",
    "reference",
    "programs",
    "slots",
    "track",
    "group",
]
ReferenceSubject = Literal["image", "modules", "data", "registrations"]
IfNew = Literal["record", "report"]
IfGone = Literal["forget", "keep", "report"]


class BaselineJudge(Model):
    """The records equal the first ones seen. With `grows`, new records join them, as in a log.

    With `forgets`, a record that has gone leaves them.
    """

    kind: Literal["baseline"] = "baseline"
    scope: BaselineScope = "auto"
    grows: OmittedIfEmpty[bool] = False
    forgets: OmittedIfEmpty[bool] = False


class AllowedValue(Model):
    value: Expression


class AllowedBytes(Model):
    bytes: Hex


class AllowedRange(Model):
    """From `low` up to, and not including, `high`."""

    low: Expression
    high: Expression


class ExpectJudge(Model):
    """Every record's value matches one of `any_of`."""

    kind: Literal["expect"] = "expect"
    any_of: tuple[AllowedValue | AllowedBytes | AllowedRange, ...]


class TrackJudge(Model):
    """Each element keeps the rules of its columns, against what was recorded for its key."""

    kind: Literal["track"] = "track"
    scope: BaselineScope
    columns: tuple[Column, ...]
    new: IfNew
    gone: IfGone


class GroupJudge(Model):
    """The number of elements with one key matches one of `any_of`.

    With `members`, each element of a group that does not is a finding.
    """

    kind: Literal["group"] = "group"
    columns: tuple[Column, ...]
    any_of: tuple[AllowedValue | AllowedBytes | AllowedRange, ...]
    members: bool


class VerdictJudge(Model):
    """The primitive itself reports what is wrong."""

    kind: Literal["verdict"] = "verdict"


class SameJudge(Model):
    """Two steps give the same keys. With `subset`, `right` may have more."""

    kind: Literal["same"] = "same"
    left: Index
    right: Index
    left_name: str = ""
    right_name: str = ""
    subset: bool = False


class AllowJudge(Model):
    """Every record has a listed label or value. `section` names a section of further values."""

    kind: Literal["allow"] = "allow"
    labels: OmittedIfNone[tuple[str, ...]] = None
    values: OmittedIfEmpty[tuple[Hex, ...]] = ()
    section: OmittedIfNone[str] = None
    message: OmittedIfEmpty[str] = ""


class BytesJudge(Model):
    """The digests are those of the bytes in `section`, laid over the last step's span.

    The section `moved` lists the numbers in them that move with the kernel. If they are `pinned`,
    they are right only for a kernel that runs where it was linked.
    """

    kind: Literal["bytes"] = "bytes"
    section: str
    moved: OmittedIfNone[str] = None
    pinned: OmittedIfEmpty[bool] = False
    message: OmittedIfEmpty[str] = ""


class ModuleList(Model):
    """The last step gives a record for each loaded module.

    A module's name after `sections` names its section. `problems` says why a file gave none.
    """

    steps: tuple[Step, ...]
    sections: str
    problems: dict[str, str] = Field(default_factory=dict)


class Registry(Model):
    """The last step gives the site, destination and owner of each hook that the kernel records.

    Patch sites refer to it by `number`. Its entries are reported under `kind`, if it has one.
    `via` is the handler through which they are also entries of a registry that names no owners.
    With `replaces`, each puts its owner in the place of a function.
    """

    number: Annotated[int, Field(strict=True, ge=0, le=255)]
    kind: str | None = None
    via: OmittedIfNone[str] = None
    replaces: OmittedIfEmpty[bool] = False
    steps: tuple[Step, ...]


class KernelLists(Model):
    """What the kernel records of its modules and hooks."""

    modules: ModuleList | None = None
    registries: tuple[Registry, ...]


class ReferenceJudge(Model):
    """The digests are those of the bytes in the section `kernel`, or a module's, relocated."""

    kind: Literal["reference"] = "reference"
    subject: ReferenceSubject
    primitive: Index
    kernel: str
    relocatable: bool
    allow: tuple[str, ...] = ()
    lists: KernelLists | None = None
    summary: OmittedIfEmpty[tuple[str, ...]] = ()


class MissingReference(Model):
    """Code that cannot be judged. Every scan ends its Check as an error, with `problem`."""

    kind: Literal["reference"] = "reference"
    problem: str
    summary: OmittedIfEmpty[tuple[str, ...]] = ()


class ProgramsJudge(Model):
    """Each record is a BPF program, whose instructions the site file must approve.

    Its words are their address, their length, the program's type and its ID. `calls` is the offset
    in the image from which calls count, and `types` names each type.
    """

    kind: Literal["programs"] = "programs"
    primitive: Index
    calls: Unsigned
    types: tuple[str, ...]


class SlotsJudge(Model):
    """Each function pointer in static data is null, or leads to an entry `within` the ranges.

    The sections of functions say where the pointers are, and `primitive` reads them.
    """

    kind: Literal["slots"] = "slots"
    of_modules: bool
    primitive: Index
    entries: Entries
    within: tuple[DataBytes | DataWords, ...]


def _tag_of(judge: object) -> str | None:
    match judge:
        case MissingReference() | {"kind": "reference", "problem": _}:
            return "missing reference"
        case {"kind": str(kind)}:
            return kind
    return getattr(judge, "kind", None)


Judge = Annotated[
    Annotated[BaselineJudge, Tag("baseline")]
    | Annotated[ExpectJudge, Tag("expect")]
    | Annotated[TrackJudge, Tag("track")]
    | Annotated[GroupJudge, Tag("group")]
    | Annotated[VerdictJudge, Tag("verdict")]
    | Annotated[SameJudge, Tag("same")]
    | Annotated[AllowJudge, Tag("allow")]
    | Annotated[BytesJudge, Tag("bytes")]
    | Annotated[ReferenceJudge, Tag("reference")]
    | Annotated[ProgramsJudge, Tag("programs")]
    | Annotated[SlotsJudge, Tag("slots")]
    | Annotated[MissingReference, Tag("missing reference")],
    Discriminator(_tag_of),
]

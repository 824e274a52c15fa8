"""`plugin.toml`: all that the language, the Bundle and the firmware know of a primitive."""

import hashlib
import json
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from rimm_compiler import plan
from rimm_compiler.plugins.additions import Addition, CallName, Compile
from rimm_compiler.plugins.judge import Judge
from rimm_compiler.plugins.model import ManifestError, Name, StrictModel, Text, Word
from rimm_compiler.plugins.reveals import DeclaredReveal
from rimm_compiler.plugins.template import Encoder
from rimm_compiler.plugins.types import parameter_types
from rimm_compiler.plugins.types.base import ParameterType, Slot

BUILT_IN = "rimm"
MAX_PARAMETER_BYTES = 1024

Read = Literal["virtual", "physical", "page-tables", "registers", "msrs", "cpuid"]

_C_WORDS = """alignas alignof asm auto bool break case char const constexpr continue default do
double else enum extern false float for goto if inline int linux long nullptr restrict
return short signed sizeof static static_assert struct switch thread_local true typedef typeof union
unix unsigned void volatile while"""


def _not_c(name: str) -> str:
    if name in _C_WORDS.split():
        raise ValueError(f"`{name}` is a word of C, and cannot name a member of a struct")
    return name


class Identity(StrictModel):
    namespace: Name
    """The author or organisation. `rimm` is kept for the built-in primitives."""
    name: Name
    """What follows `measure`."""
    version: Annotated[str, Field(pattern=r"^(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})){2}$")]
    """major.minor.patch"""
    summary: Text
    description: str = ""
    license: str = ""
    """An SPDX expression."""
    example: str = ""
    """A Check that uses it."""
    reads: list[Read] = []
    reveals: list[DeclaredReveal] = []
    """What leaves SMM besides digests. The firmware build must allow it."""
    libraries: list[Name] = []
    """Shared C helpers to link, from inspector-plugins/lib."""


class Parameter(StrictModel):
    type: str
    doc: Text
    default: bool | int | str | None = None
    optional: bool = False
    """May be left out although it has no default. C then sees zeros, or an empty table."""
    min: Word | None = None
    max: Word | None = None
    choices: Annotated[list[Name], Field(max_length=256)] = []
    relative: bool = False
    in_parts: bool = False
    """These ranges concern the span, and a Task may get only the next few of them."""
    excuses: Name | None = None
    """A finding that does not count if its first word lies in these ranges."""
    row: Annotated[int, Field(ge=1, le=4096)] = 1
    whole: bool = False
    """This field is the records' label, their key is the element, and findings show all of it."""

    @property
    def kind(self) -> ParameterType:
        return parameter_types()[self.type]

    @property
    def required(self) -> bool:
        return self.default is None and not self.optional

    @property
    def slots(self) -> tuple[Slot, ...]:
        return self.kind.slots(self)

    @field_validator("type")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in parameter_types():
            raise ValueError(f"`{name}` is not one of {', '.join(sorted(parameter_types()))}")
        return name

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        for key in ("min", "max", "choices", "relative", "in_parts", "excuses", "row", "whole"):
            if key in self.model_fields_set and key not in self.kind.options:
                raise ManifestError(f"does not apply to the type `{self.type}`", key)
        if "choices" in self.kind.options and not 0 < len(set(self.choices)) == len(self.choices):
            raise ManifestError("must list at least one word, and each only once", "choices")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ManifestError("is above `max`", "min")
        for slot in self.slots:
            if slot.width > MAX_PARAMETER_BYTES:
                raise ManifestError(f"must be below {MAX_PARAMETER_BYTES}", "max")
            for key, bound in (("min", slot.low), ("max", slot.high)):
                if bound is not None and bound >> 8 * slot.width:
                    raise ManifestError(f"does not fit the type `{self.type}`", key)
        if self.default is not None:
            try:
                self.kind.encode(self, self.default, Encoder())
            except ValueError as error:
                raise ManifestError(str(error), "default") from None
        return self


class Span(StrictModel):
    """The range that a Check covers. It travels in the Task's header, not in its parameters."""

    range: Name
    """The parameter, of type `range`, that gives it."""
    length: Name | None = None
    """An optional `size` parameter. With it, the call gives an address instead of a range."""
    split: bool = False
    """Whether it may be cut into Tasks at granule boundaries."""
    granule: Annotated[int, Field(ge=1, le=1 << 30)] = plan.DEFAULT_GRANULE

    @field_validator("granule")
    @classmethod
    def _power_of_two(cls, granule: int) -> int:
        if granule & (granule - 1):
            raise ValueError("must be a power of two")
        return granule


class Task(StrictModel):
    per_cpu: bool = False
    """Run once for each CPU."""
    common: bool = False
    """One Task can measure what the CPUs have in common, and others each CPU's differences."""
    live: bool = False
    """The state moves while the kernel runs, so a mismatch is measured again before it counts."""
    root: plan.PageTables = "kernel"
    """The page tables to read through: the kernel's own, or the CPU's saved CR3."""
    resume: bool = False
    """It can stop at the deadline and go on in a later Bin."""


class Cost(StrictModel):
    """The first estimate of a Task's time, which the runtime then corrects by measurement."""

    fixed_ns: Annotated[int, Field(ge=1, le=10**9)]
    per_kib_ns: Annotated[int, Field(ge=0, le=10**9)] = 0


class Result(StrictModel):
    kind: Literal["digests", "value"]
    doc: Text


class Manifest(StrictModel):
    format: Literal[1]
    plugin: Identity
    parameters: dict[Annotated[Name, AfterValidator(_not_c)], Parameter] = {}
    """In the order of positional arguments."""
    span: Span | None = None
    task: Task = Task()
    cost: Cost
    judge: Judge
    results: dict[Name, Result] = {}
    findings: Annotated[dict[Name, Text], Field(max_length=256)] = {}
    """The text of each finding. Its position is its code."""
    compile: Compile | None = None
    functions: dict[CallName, Addition] = {}
    """The calls that give a value."""
    measurements: dict[CallName, Addition] = {}
    """The calls after `measure`, besides the primitive's own."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.span:
            for key, name, kind in (
                ("range", self.span.range, "range"),
                ("length", self.span.length, "size"),
            ):
                if name and (name not in self.parameters or self.parameters[name].type != kind):
                    raise ManifestError(f"must name a parameter of type `{kind}`", "span", key)
        for name, parameter in self.parameters.items():
            if parameter.relative and not self.span:
                raise ManifestError("needs a [span]", "parameters", name, "relative")
            if parameter.in_parts and not (self.span and self.task.resume):
                raise ManifestError("needs a [span] and `resume`", "parameters", name, "in_parts")
            if parameter.excuses and parameter.excuses not in self.findings:
                message = "must name an entry under [findings]"
                raise ManifestError(message, "parameters", name, "excuses")
        if sum(x.in_parts + bool(x.excuses) for x in self.parameters.values()) > 1:
            raise ManifestError("may have `in_parts` or `excuses` only once", "parameters")
        if self.task.common and not self.task.per_cpu:
            raise ManifestError("needs `per_cpu`", "task", "common")
        if self.parameter_bytes > MAX_PARAMETER_BYTES:
            raise ManifestError(f"take more than {MAX_PARAMETER_BYTES} bytes", "parameters")
        if self.judge.kind == "verdict" and not self.findings:
            raise ManifestError("`verdict` needs an entry under [findings]", "judge", "kind")
        if not set(self.judge.errors) <= set(self.findings):
            raise ManifestError("must name entries under [findings]", "judge", "errors")
        return self

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        for key, name, kind in self.judge.inputs():
            if name not in self.parameters or self.parameters[name].type != kind:
                raise ManifestError(f"must name a parameter of type `{kind}`", "judge", key)
            if self.parameters[name].optional and key in ("allowlist", "against", "file"):
                raise ManifestError("must name a parameter that is not optional", "judge", key)
        written = {result.kind for result in self.results.values()}
        if self.judge.file and not (self.span and "digests" in written):
            raise ManifestError("needs a [span], and a result of kind `digests`", "judge", "file")
        if self.judge.against and "value" not in written:
            raise ManifestError("needs a result of kind `value`", "judge", "against")
        return self

    @model_validator(mode="after")
    def _has_its_step(self) -> Self:
        for table, name in self.additions:
            if not self.compile:
                raise ManifestError('needs `step = "compile.py"` under [compile]', table, name)
        return self

    @property
    def additions(self) -> list[tuple[str, str]]:
        """The table and the name of each call that the compile step adds to the language."""
        tables = {"functions": self.functions, "measurements": self.measurements}
        return [(table, name) for table, names in tables.items() for name in names]

    def walk_before(self, field: str) -> str | None:
        """The `walk` parameter that a `field` parameter belongs to."""
        before = list(self.parameters)[: list(self.parameters).index(field)]
        return next((x for x in reversed(before) if self.parameters[x].type == "walk"), None)

    @property
    def identity(self) -> str:
        return f"{self.plugin.namespace}/{self.plugin.name}"

    @property
    def wire_parameters(self) -> dict[str, Parameter]:
        """The parameters that are encoded: all but the span's and the compiler's own."""
        in_span = (self.span.range, self.span.length) if self.span else ()
        parameters = self.parameters.items()
        return {name: value for name, value in parameters if name not in in_span and value.slots}

    @property
    def parameter_bytes(self) -> int:
        return sum(slot.width for value in self.wire_parameters.values() for slot in value.slots)

    @property
    def abi(self) -> int:
        """A digest of what a Bundle and a firmware must agree on. Docs and costs are left out."""
        layout = [
            [name, value.type, value.choices, [[s.name, s.width, s.row] for s in value.slots]]
            for name, value in self.wire_parameters.items()
        ]
        text = json.dumps([self.identity, layout, bool(self.span), list(self.findings)])
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big")

    def accepts(self, name: str) -> tuple[str, ...]:
        """The language's types that the parameter `name` takes."""
        if self.span and self.span.length and name == self.span.range:
            return ("range", "address", "integer")
        return self.parameters[name].kind.accepts

    def _long_ranges(self) -> plan.LongRanges | None:
        sizes, offset = [], 0
        for value in self.wire_parameters.values():
            for slot in value.slots:
                sizes += [offset] if slot.row else []
                offset += slot.width
            if value.in_parts or value.excuses:
                code = list(self.findings).index(value.excuses) if value.excuses else None
                return plan.LongRanges(sizes=tuple(sizes), excuses=code)
        return None

    def bundle_entry(self) -> plan.Primitive:
        """This primitive in a plan's `primitives`."""
        return plan.Primitive(
            name=self.identity,
            version=self.plugin.version,
            abi=f"{self.abi:016x}",
            reveals=tuple(self.plugin.reveals),
            findings=tuple(self.findings.values()),
            errors=tuple(map(list(self.findings).index, self.judge.errors)),
            cpuless=not self.task.per_cpu and not {"registers", "msrs"} & set(self.plugin.reads),
            common=self.task.common,
            long_ranges=self._long_ranges(),
            cost=plan.Cost(fixed_ns=self.cost.fixed_ns, per_kib_ns=self.cost.per_kib_ns),
        )

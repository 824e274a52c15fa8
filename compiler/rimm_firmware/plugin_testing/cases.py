"""`tests/cases.toml`: a made-up machine, a call, and what the primitive must answer."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from rimm_compiler.plugins.codec import encode
from rimm_compiler.plugins.loader import Plugin, place_of, read_model
from rimm_compiler.plugins.model import ManifestError, StrictModel, Word
from rimm_compiler.plugins.template import Template
from rimm_compiler.plugins.values import ArgumentError, Range
from rimm_dsl.errors import RimmError

MAX_CONTENT_BYTES = 16 << 20

# In the order of their numbers on the wire, and of a snapshot's CPU record.
Status = Literal[
    "ok", "partial", "not_run", "unmapped", "smram", "not_ram", "msr_denied", "msr_missing",
    "cpu_absent", "no_paging", "bad_parameters", "unknown_primitive", "too_large", "step_limit",
    "result_full", "withheld", "inconsistent", "incomplete", "confined", "no_cpuid", "cpu_vacant",
    "cpu_parked", "cpu_in_guest", "too_deep",
]  # fmt: skip
Register = Literal[
    "cr0", "cr3", "cr4", "efer", "idtr_base", "idtr_limit", "gdtr_base", "gdtr_limit", "ldtr_base",
    "ldtr_selector", "dr6", "dr7", "rip", "rsp", "rflags", "cs",
]  # fmt: skip


class Content(StrictModel):
    """Bytes, given in one of three ways and repeated to fill `length`."""

    hex: str | None = None
    words: list[Word] | None = None
    text: str | None = None
    length: Annotated[int, Field(ge=0, le=MAX_CONTENT_BYTES)] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(way is not None for way in (self.hex, self.words, self.text)) > 1:
            raise ValueError("must give only one of hex, words and text")
        try:
            bytes.fromhex(self.hex or "")
        except ValueError:
            raise ManifestError("must be pairs of hex digits", "hex") from None
        return self

    @property
    def content(self) -> bytes | None:
        if self.hex is not None:
            unit = bytes.fromhex(self.hex)
        elif self.words is not None:
            unit = b"".join(word.to_bytes(8, "little") for word in self.words)
        elif self.text is not None:
            unit = self.text.encode()
        else:
            return None
        if self.length is None:
            return unit
        return ((unit or b"\0") * (self.length // max(len(unit), 1) + 1))[: self.length]


class Memory(Content):
    """Pages to map, bytes to write, or both. What it leaves out stays as it was."""

    address: Word | None = None
    physical: Annotated[int, Field(ge=0, lt=1 << 40)] | None = None
    writable: bool | None = None
    executable: bool | None = None
    user: bool | None = None
    mapped: bool = True
    tables: Literal["both", "kernel", "cpu"] = "both"

    @model_validator(mode="after")
    def _placed(self) -> Self:
        if self.address is None and self.physical is None:
            raise ValueError("must give an address, or a physical one")
        if (
            None not in (self.address, self.physical)
            and (self.address or 0) % 4096 != (self.physical or 0) % 4096
        ):
            raise ManifestError("must lie as far into its page as `address` does", "physical")
        return self


class Msr(StrictModel):
    index: Word
    value: Word


Half = Annotated[int, Field(ge=0, lt=1 << 32)]


class Leaf(StrictModel):
    leaf: Half
    subleaf: Half = 0
    eax: Half = 0
    ebx: Half = 0
    ecx: Half = 0
    edx: Half = 0


class Value(Content):
    key: Word | None = None
    label: str | None = None


class Finding(StrictModel):
    name: str
    address: Word


class Setting(StrictModel):
    arguments: dict[str, Any] = Field(default_factory=dict)
    memory: list[Memory] = Field(default_factory=list)
    registers: dict[Register, Word] = Field(default_factory=dict)
    msrs: list[Msr] = Field(default_factory=list, max_length=32)
    cpuid: list[Leaf] = Field(default_factory=list)


class Case(Setting):
    name: str
    status: Status = "ok"
    findings: list[Finding] = Field(default_factory=list)
    values: list[Value] | None = None
    digests: list[Content] | None = None


class _File(Setting):
    format: Literal[1]
    case: Annotated[list[Case], Field(min_length=1, max_length=256)]


def _argument(value: Any) -> Any:
    match value:
        case {"start": int(start), "length": int(length)} if 0 <= start < 1 << 64 > length:
            return Range(start, length)
        case {"hex": str(digits)}:
            return bytes.fromhex(digits)
        case [dict(), *_]:
            return [_argument(item) for item in value]
        case [list(), *_]:
            raise ValueError("a list cannot hold lists")
    return value


def step_of(plugin: Plugin, case: Case) -> Template:
    return encode(plugin.manifest, {name: _argument(v) for name, v in case.arguments.items()})


def cases_path(plugin: Plugin) -> Path:
    return plugin.folder / "tests" / "cases.toml"


def load_cases(plugin: Plugin) -> list[Case]:
    """The plugin's cases, each laid over what the top of the file gives for all."""
    path = cases_path(plugin)
    if not path.exists():
        return []
    shared = read_model(path, _File)
    cases = []
    for index, case in enumerate(shared.case):
        whole = case.model_copy(
            update={
                "arguments": shared.arguments | case.arguments,
                "memory": shared.memory + case.memory,
                "registers": shared.registers | case.registers,
                "msrs": shared.msrs + case.msrs,
                "cpuid": case.cpuid + shared.cpuid,  # the first match counts
            }
        )
        try:
            step_of(plugin, whole)
        except (ArgumentError, ValueError) as error:
            cause = error.cause if isinstance(error, ArgumentError) else error
            raise RimmError(f"{place_of(path, 'case', index, 'arguments')}: {cause}") from None
        for finding in case.findings:
            if finding.name not in plugin.manifest.findings:
                place = place_of(path, "case", index, "findings")
                raise RimmError(f"{place}: the manifest has no finding `{finding.name}`")
        cases.append(whole)
    return cases

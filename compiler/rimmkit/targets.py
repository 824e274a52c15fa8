"""`target`: a kernel's facts, and its symbols and types by name."""

from collections.abc import Iterable

from rimm_compiler.target import lookup
from rimm_lab.reports import Failure, Report
from rimmkit.basics import KernelLike, words_of
from rimmkit.kernels import kernels_of


class TargetFacts(Report):
    id: str
    name: str
    link_base: str
    size: int
    symbols: int
    types: int
    modules: int

    def lines(self) -> list[str]:
        return lookup.summary_lines(self.to_json())


class FoundSymbol(Report):
    name: str
    address: str
    size: int


class FoundField(Report):
    name: str
    type: str
    offset: int
    size: int


class FoundType(FoundField):
    members: list[FoundField]


class Lookup(Report):
    query: str
    symbols: list[FoundSymbol]
    type: FoundType | None
    problem: Failure | None
    """Why nothing was found."""

    def lines(self) -> list[str]:
        return lookup.answer_lines(self.to_json())


class TargetReport(Report):
    target: TargetFacts
    answers: list[Lookup]


def target(kernel: KernelLike, names: str | Iterable[str] = ()) -> TargetReport:
    """Describe a kernel, and look up symbols, patterns, addresses, types and fields in it."""
    (chosen,) = kernels_of(kernel)
    loaded = chosen.load()
    answers = [lookup.look_up(loaded, name) for name in words_of(names)]
    return TargetReport.model_validate({"target": lookup.summary(loaded), "answers": answers})

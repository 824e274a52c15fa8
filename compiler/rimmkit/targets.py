"""`target`: a kernel's facts, and its symbols and types by name."""

from collections.abc import Iterable

from rimm_compiler.target import lookup
from rimm_lab.reports import Failure, Report
from rimmkit.basics import SILENT, KernelLike, Listener, StrPath, words_of
from rimmkit.kernels import kernels_of


class TargetFacts(Report):
    id: str
    name: str
    link_base: str
    kernel_base: str | None = None
    """Where the kernel is on the node or in the snapshot, if one was given."""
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
    at: int | None = None
    """How far into the symbol an address lies, if one was looked up."""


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


def target(
    kernel: KernelLike,
    names: str | Iterable[str] = (),
    *,
    node: StrPath | None = None,
    snapshot: StrPath | None = None,
    layout: StrPath | None = None,
    qmp: StrPath | None = None,
    libvirt: str | None = None,
    listener: Listener = SILENT,
) -> TargetReport:
    """Describe a kernel, and look up symbols, patterns, addresses, types and fields in it.

    With a node or a snapshot, addresses are that machine's, and otherwise as the kernel was linked.
    """
    (chosen,) = kernels_of(kernel, listener)
    loaded = chosen.load()
    facts = lookup.summary(loaded)
    if not (node or snapshot or qmp or libvirt):
        answers = [lookup.look_up(loaded, name) for name in words_of(names)]
        return TargetReport.model_validate({"target": facts, "answers": answers})
    from rimm_compiler.query.lookup import look_up  # A look at a file needs no compiler.
    from rimmkit.evaluating import evaluator

    with evaluator(
        chosen,
        node=node,
        snapshot=snapshot,
        layout=layout,
        qmp=qmp,
        libvirt=libvirt,
        listener=listener,
    ) as opened:
        known = opened.names()
        facts["kernel_base"] = opened.node.kernel_base
        answers = [look_up(known, name) for name in words_of(names)]
    return TargetReport.model_validate({"target": facts, "answers": answers})

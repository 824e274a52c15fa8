"""Numbers steps, and so turns them and the words over them into the plan's."""

from dataclasses import dataclass, field
from typing import cast

from rimm_compiler import plan
from rimm_compiler.lowering.steps import Step
from rimm_compiler.plugins import Plugin, Range
from rimm_compiler.plugins.template import DataPart, Entries
from rimm_dsl.words import MASK, AnyStep, Operand, Word


@dataclass
class Usage:
    """What the programs of one compilation have used so far.

    A word is `undecided` for want of a Target, or after an error. No Bundle may follow from one.
    """

    primitives: dict[str, Plugin] = field(default_factory=dict)
    undecided: bool = False

    def number(self, plugin: Plugin) -> int:
        """The primitive's index in the plan."""
        self.primitives.setdefault(plugin.identity, plugin)
        return list(self.primitives).index(plugin.identity)

    def entries(self) -> tuple[plan.Primitive, ...]:
        return tuple(plugin.manifest.bundle_entry() for plugin in self.primitives.values())


class Program:
    """The steps of one Check, probe, tamper or drill, each after those that it needs.

    Each method adds the steps that its argument refers to. The order of the calls therefore decides
    the steps' numbers, which are part of a Check's fingerprint.
    """

    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self._numbers: dict[Step, int] = {}
        self._entries: list[plan.Step] = []
        self.sources: list[Step] = []

    @property
    def steps(self) -> tuple[plan.Step, ...]:
        return tuple(self._entries)

    def add(self, step: AnyStep) -> int:
        assert isinstance(step, Step)
        if step not in self._numbers:
            self._numbers[step] = self._append(step)
        return self._numbers[step]

    def add_optional(self, step: AnyStep | None) -> int | None:
        return None if step is None else self.add(step)

    def end_with(self, step: Step) -> None:
        if self.add(step) != len(self._entries) - 1:
            self._append(step)

    def expression(self, word: Word) -> plan.Expression:
        if isinstance(word, int):
            return word & MASK
        if word.operator == "undecided":
            self._usage.undecided = True
            return ("given",)
        # The model that takes it checks its form.
        return cast(plan.Expression, (word.operator, *map(self._operand, word.operands)))

    def optional_expression(self, word: Word | None) -> plan.Expression | None:
        return None if word is None else self.expression(word)

    def span(self, span: Range | None) -> plan.Span | None:
        if span is None:
            return None
        return plan.Span(start=self.expression(span.start), length=self.expression(span.length))

    def _operand(self, operand: Operand) -> plan.Expression:
        assert not isinstance(operand, str)
        return self.add(operand) if isinstance(operand, AnyStep) else self.expression(operand)

    def entries(self, entries: Entries) -> plan.Entries:
        return plan.Entries(modules=self.add_optional(entries.modules))

    def data(self, part: DataPart) -> plan.DataBytes | plan.DataWords:
        if isinstance(part, bytes):
            return plan.DataBytes(bytes=part.hex())
        words = tuple(map(self.expression, part.words))
        return plan.DataWords(words=words, each=self.add_optional(part.each))

    def _append(self, step: Step) -> int:
        template = step.template
        entry = plan.Step(
            parameters=template.parameters.hex(),
            relocations=tuple(
                plan.Relocation(offset=x.offset, width=x.width, value=self.expression(x.value))
                for x in template.relocations
            ),
            data=tuple(map(self.data, template.data)),
            span=self.span(template.span),
            split=template.split,
            granule=template.granule,
            root=template.root,
            each=self.add_optional(template.each),
            only=self.optional_expression(template.only),
            if_empty=template.if_empty,
            unsure=template.unsure,
            findings=template.findings,
            entries=self.entries(template.entries) if template.entries else None,
            primitive=self._usage.number(step.plugin),
        )
        self.sources.append(step)
        self._entries.append(entry)
        return len(self._entries) - 1

"""A drill: a way to make any one of the things that a Check measures wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

from rimm_compiler import plan
from rimm_compiler.lowering.changes import Change
from rimm_compiler.lowering.program import Program
from rimm_compiler.plugins import Range
from rimm_dsl.words import AnyStep


@dataclass(frozen=True)
class Drill:
    """Its members are those of `plan.Drill`, with words and steps."""

    name: str
    ways: Sequence[Sequence[Change]]
    sure: bool = False
    blinding: bool = False
    each: AnyStep | None = None
    among: AnyStep | None = None
    span: Range | None = None
    spare: Sequence[Range] = ()
    unit: int = 0
    mapped: bool = False

    def entry(self, program: Program, check: int) -> plan.Drill:
        return plan.Drill(
            check=check,
            name=self.name,
            ways=tuple(tuple(change.entry(program) for change in way) for way in self.ways),
            sure=self.sure,
            blinding=self.blinding,
            each=program.add_optional(self.each),
            among=program.add_optional(self.among),
            span=program.span(self.span),
            spare=tuple(
                plan.SpareRange(
                    start=program.expression(part.start),
                    length=program.expression(part.length),
                    each=program.add_optional(part.each),
                )
                for part in self.spare
            ),
            unit=self.unit,
            mapped=self.mapped,
            steps=program.steps,
        )

"""What the call after `measure` lowers to: steps, and a judge of their records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rimm_compiler import plan
from rimm_compiler.lowering.drills import Drill
from rimm_compiler.lowering.program import Program
from rimm_compiler.lowering.steps import Step
from rimm_compiler.plugins.template import DataPart, Entries
from rimm_dsl.words import Word


class Skip(Exception):
    """Raised while lowering a Check or a test that cannot run on this Target, with the reason."""


@dataclass(frozen=True)
class Between:
    """From `low` up to, and not including, `high`."""

    low: Word
    high: Word


Allowed = Word | bytes | Between


@dataclass(frozen=True)
class Expect:
    """A `plan.ExpectJudge`, with words."""

    any_of: tuple[Allowed, ...]

    def words(self) -> Iterator[Word]:
        for allowed in self.any_of:
            if isinstance(allowed, Between):
                yield from (allowed.low, allowed.high)
            elif not isinstance(allowed, bytes):
                yield allowed


@dataclass(frozen=True)
class Same:
    """A `plan.SameJudge`, with steps."""

    left: Step
    right: Step
    left_name: str
    right_name: str
    subset: bool


@dataclass(frozen=True)
class Group:
    """A `plan.GroupJudge`, with words. With no `sizes`, it waits for the Check's `expect`."""

    columns: tuple[plan.Column, ...]
    sizes: Expect
    members: bool


@dataclass(frozen=True)
class Slots:
    """A `plan.SlotsJudge`, with words and steps."""

    of_modules: bool
    primitive: int
    entries: Entries
    within: tuple[DataPart, ...]


# The judges that hold no word and no step are the plan's own.
Judge = (
    Expect
    | Same
    | Group
    | Slots
    | plan.TrackJudge
    | plan.BaselineJudge
    | plan.VerdictJudge
    | plan.AllowJudge
    | plan.BytesJudge
    | plan.ReferenceJudge
    | plan.MissingReference
    | plan.ProgramsJudge
)


def judge_entry(judge: Judge, program: Program) -> plan.Judge:
    match judge:
        case Expect(any_of):
            return plan.ExpectJudge(any_of=tuple(_allowed_entry(x, program) for x in any_of))
        case Group(columns, Expect(any_of), members):
            sizes = tuple(_allowed_entry(x, program) for x in any_of)
            return plan.GroupJudge(columns=columns, any_of=sizes, members=members)
        case Slots():
            return plan.SlotsJudge(
                of_modules=judge.of_modules,
                primitive=judge.primitive,
                entries=program.entries(judge.entries),
                within=tuple(map(program.data, judge.within)),
            )
        case Same():
            return plan.SameJudge(
                left=program.add(judge.left),
                right=program.add(judge.right),
                left_name=judge.left_name,
                right_name=judge.right_name,
                subset=judge.subset,
            )
        case _:
            return judge


def _allowed_entry(
    allowed: Allowed, program: Program
) -> plan.AllowedValue | plan.AllowedBytes | plan.AllowedRange:
    match allowed:
        case bytes():
            return plan.AllowedBytes(bytes=allowed.hex())
        case Between(low, high):
            return plan.AllowedRange(low=program.expression(low), high=program.expression(high))
        case _:
            return plan.AllowedValue(value=program.expression(allowed))


@dataclass
class Measurement:
    """`step` runs last, after `before` and all that it or the judge refers to.

    An `Expect` that allows nothing waits for the Check's `expect` clause. `live` and `drills`
    follow from the steps unless they are set.
    """

    step: Step
    judge: Judge
    before: list[Step] = field(default_factory=list)
    may_expect: bool = False
    live: bool | None = None
    drills: Callable[[], Iterator[Drill]] | None = None

    @property
    def steps(self) -> list[Step]:
        """The steps whose records are judged."""
        compared = [self.judge.left, self.judge.right] if isinstance(self.judge, Same) else []
        return list(dict.fromkeys([*self.before, *compared, self.step]))

"""What the monitored system says that decides whether a Check runs, and over how much."""

from typing import Annotated, Literal

from pydantic import Field

from rimm_compiler.plan.base import Index, Model, OmittedIfEmpty
from rimm_compiler.plan.expressions import Expression
from rimm_compiler.plan.steps import Step


class GuardBound(Model):
    """A Check that `step` has let run must not be skipped by it: ever, or in that boot."""

    kind: Literal["guard"] = "guard"
    name: str
    step: Index
    one_boot: OmittedIfEmpty[bool] = False


class PresenceBound(Model):
    """What `step` found may go. `witness` is given its key, and has a record if it has not."""

    kind: Literal["presence"] = "presence"
    name: str
    step: Index
    witness: tuple[Step, ...]


class LeastBound(Model):
    """A length or a count, which may grow and must not shrink."""

    kind: Literal["least"] = "least"
    name: str
    value: Expression


class FixedBound(Model):
    """A word that must stay as it is."""

    kind: Literal["fixed"] = "fixed"
    name: str
    value: Expression


Bound = Annotated[GuardBound | PresenceBound | LeastBound | FixedBound, Field(discriminator="kind")]

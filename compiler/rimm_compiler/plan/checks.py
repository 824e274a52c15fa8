"""Checks, and the triggers over them."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from rimm_compiler.plan.base import Index, Model, OmittedIfEmpty, OmittedIfNone, Unsigned
from rimm_compiler.plan.bounds import Bound
from rimm_compiler.plan.judges import Judge
from rimm_compiler.plan.locate import Probe
from rimm_compiler.plan.steps import Step
from rimm_dsl.clauses import EscalationScope, Severity


class Described(Model):
    """What Checks and triggers share. One with no `every_ms` runs on demand."""

    pack: str
    name: str
    title: OmittedIfEmpty[str] = ""
    description: OmittedIfEmpty[str] = ""
    tags: OmittedIfEmpty[tuple[str, ...]] = ()
    references: OmittedIfEmpty[tuple[str, ...]] = ()
    false_positives: OmittedIfEmpty[tuple[str, ...]] = ()
    severity: Severity = "medium"
    every_ms: Unsigned | None = None


def _is_whole(percent: int) -> bool:
    return percent == 100


class WholeLabel(Model):
    """How to read a label that was cut. Given a record's key, `place` is the label's address.

    `read` gives the next part of the text, from a given address.
    """

    place: Probe
    read: tuple[Step, ...]


class Check(Described):
    """One measurement. With `skipped` or `error`, it says why it has no steps and no judge."""

    priority: Annotated[int, Field(strict=True, ge=0, le=1000)] = 0
    skipped: OmittedIfNone[str] = None
    error: OmittedIfNone[str] = None
    imported: OmittedIfEmpty[bool] = False
    per_cpu: OmittedIfEmpty[bool] = False
    live: OmittedIfEmpty[bool] = False
    narrow: OmittedIfEmpty[bool] = False
    settle_ms: OmittedIfEmpty[Unsigned] = 0
    sample: Annotated[int, Field(strict=True, ge=1, le=100, exclude_if=_is_whole)] = 100
    fingerprint: OmittedIfEmpty[str] = ""
    steps: OmittedIfEmpty[tuple[Step, ...]] = ()
    judge: OmittedIfNone[Judge] = None
    whole_label: OmittedIfNone[WholeLabel] = None
    message: OmittedIfNone[str] = None
    unless: OmittedIfNone[Probe] = None
    initially: OmittedIfNone[Probe] = None
    # The runtime works them out for a Check that lists none.
    bounds: OmittedIfNone[tuple[Bound, ...]] = None


class DetectCheck(Model):
    """Holds if this Check has a finding."""

    check: Index


class DetectOr(Model):
    """Holds if any part does. They are evaluated in order, and only as far as is needed."""

    parts: "tuple[Detect, ...]" = Field(alias="or")


class DetectAnd(Model):
    """Holds if every part does. They are evaluated in order, and only as far as is needed."""

    parts: "tuple[Detect, ...]" = Field(alias="and")


Detect = DetectCheck | DetectOr | DetectAnd


def checks_in(detect: Detect) -> Iterator[int]:
    if isinstance(detect, DetectCheck):
        yield detect.check
    else:
        for part in detect.parts:
            yield from checks_in(part)


class Escalation(Model):
    """A Check to run sooner and more often for a time, once its trigger has detected."""

    check: Index
    scope: EscalationScope
    for_ms: Unsigned


class Trigger(Described):
    """A hypothesis over Checks."""

    detect: Detect
    escalate: tuple[Escalation, ...] = ()

"""A pack's `test` blocks, and the drills that the compiler works out for each Check."""

from typing import Annotated

from pydantic import Field

from rimm_compiler.plan.base import Index, Model, OmittedIfEmpty, OmittedIfNone, Unsigned
from rimm_compiler.plan.changes import Change
from rimm_compiler.plan.expressions import Expression
from rimm_compiler.plan.locate import Probe
from rimm_compiler.plan.steps import Span, Step
from rimm_dsl.clauses import CheckStatus, TriggerStatus


class Given(Model):
    """A module to load, a command to run, or a file to put in the guest, from its `section`."""

    module: OmittedIfNone[str] = None
    run: OmittedIfNone[str] = None
    file: OmittedIfNone[str] = None
    section: OmittedIfNone[str] = None


def is_scene_path(path: str) -> bool:
    """Whether a `file` stays inside the folder that it is put in, and is not hidden."""
    return path.isprintable() and all(part and part[0] != "." for part in path.split("/"))


class Tamper(Model):
    """Changes, and the steps that find their places."""

    cpu: Annotated[int, Field(strict=True, ge=0, le=0xFFFE)] = 0
    steps: tuple[Step, ...] = ()
    changes: tuple[Change, ...]


class CheckOutcome(Model):
    check: Index
    status: CheckStatus


class TriggerOutcome(Model):
    trigger: Index
    status: TriggerStatus


class Test(Model):
    """Tampers, and the outcomes that they must have. `skipped` or `error` says why it has none."""

    pack: str
    name: str
    skipped: str | None = None
    error: OmittedIfNone[str] = None
    snapshot_only: OmittedIfEmpty[bool] = False
    given: tuple[Given, ...] = ()
    when: OmittedIfNone[Probe] = None
    tampers: tuple[Tamper, ...] = ()
    expect: tuple[CheckOutcome | TriggerOutcome, ...] = ()

    @property
    def has_scene(self) -> bool:
        """Whether it brings anything of its author's into the guest."""
        return any(given.run is not None or given.file is not None for given in self.given)


class SpareRange(Model):
    """Addresses that a drill leaves alone; with `each`, a range for each record of that step."""

    start: Expression
    length: Expression
    each: Index | None = None


class Drill(Model):
    """A way to make any one of the things that a Check measures wrong."""

    check: Index
    name: str
    sure: OmittedIfEmpty[bool] = False
    blinding: OmittedIfEmpty[bool] = False
    steps: tuple[Step, ...] = ()
    each: OmittedIfNone[Index] = None
    among: OmittedIfNone[Index] = None
    span: OmittedIfNone[Span] = None
    spare: OmittedIfEmpty[tuple[SpareRange, ...]] = ()
    unit: OmittedIfEmpty[Unsigned] = 0
    mapped: OmittedIfEmpty[bool] = False
    ways: tuple[tuple[Change, ...], ...]

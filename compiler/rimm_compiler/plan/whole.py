"""The plan as a whole."""

from rimm_compiler.plan.base import Model, OmittedIfNone, Unsigned
from rimm_compiler.plan.checks import Check, Trigger
from rimm_compiler.plan.locate import Locate
from rimm_compiler.plan.owners import Owners
from rimm_compiler.plan.site import SiteCopy
from rimm_compiler.plan.steps import Primitive
from rimm_compiler.plan.tests import Drill, Test


class Target(Model):
    """The build that was compiled for. `id` is the SHA-256 of its image."""

    id: str
    name: str
    link_base: Unsigned
    size: Unsigned


class Pack(Model):
    name: str
    version: str


class Plan(Model):
    """The `plan` section of a Bundle: what to measure, and how to judge it."""

    target: Target
    packs: tuple[Pack, ...]
    primitives: tuple[Primitive, ...]
    locate: Locate
    owners: OmittedIfNone[Owners] = None
    checks: tuple[Check, ...]
    triggers: tuple[Trigger, ...] = ()
    tests: tuple[Test, ...] = ()
    drills: tuple[Drill, ...] = ()
    site: OmittedIfNone[SiteCopy] = None

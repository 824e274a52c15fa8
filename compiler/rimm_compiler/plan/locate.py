"""How a scan finds the monitored system in memory, and confirms which build it is."""

from rimm_compiler.plan.base import Hex, Model, Unsigned
from rimm_compiler.plan.expressions import Expression
from rimm_compiler.plan.steps import Step


class Probe(Model):
    """A value, and the steps whose records it is made of."""

    name: str
    steps: tuple[Step, ...]
    value: Expression


class Identity(Model):
    """The last step gives these digests if the node runs the build that was compiled for."""

    name: str
    steps: tuple[Step, ...]
    digests: tuple[Hex, ...]


class Locate(Model):
    """Two `anchors` must agree on the base. `root` finds the system's own top page table."""

    anchors: tuple[Probe, ...]
    align: Unsigned
    root: Probe
    identity: tuple[Identity, ...]
    fallback: tuple[Identity, ...] = ()

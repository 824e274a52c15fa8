"""How a scan finds the monitored system in memory, and confirms which build it is."""

from rimm_compiler.plan.base import Hex, Model, OmittedIfNone, Unsigned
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


class Banner(Model):
    """Where any build of this system keeps a text that gives its release, after `prefix`.

    The text starts at a multiple of `stride`, less than `window` bytes after a multiple of `align`.
    `read` gives the text at a given address, through each of `roots` in turn.
    """

    roots: tuple[Probe, ...]
    start: Unsigned
    length: Unsigned
    align: Unsigned
    window: Unsigned
    stride: Unsigned
    prefix: str
    read: tuple[Step, ...]


class Search(Model):
    """How the system is found in a dump that has no CPU state.

    Its base lies in the range at `start`, and its top page table `root` bytes into its image.
    `boot` is a word that each boot chooses anew, and `clock` the time of day when it last ran.
    """

    start: Unsigned
    length: Unsigned
    root: Unsigned
    boot: OmittedIfNone[Probe] = None
    clock: OmittedIfNone[Probe] = None


class Locate(Model):
    """Two `anchors` must agree on the base. `root` finds the system's own top page table."""

    anchors: tuple[Probe, ...]
    align: Unsigned
    root: Probe
    identity: tuple[Identity, ...]
    fallback: tuple[Identity, ...] = ()
    starting: OmittedIfNone[Probe] = None
    banner: OmittedIfNone[Banner] = None
    search: OmittedIfNone[Search] = None
    cpu_number: OmittedIfNone[Probe] = None
    guests: OmittedIfNone[Probe] = None
    start_mark: OmittedIfNone[Probe] = None

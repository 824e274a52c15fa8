"""How a scan learns who owns an address outside the image."""

from rimm_compiler.plan.base import Model, OmittedIfNone, Unsigned
from rimm_compiler.plan.steps import Step


class OwnerList(Model):
    """The last step gives a record for each owner, labelled with its name.

    The record has a start and a length for each of `parts`. The part with no name starts with the
    owner's code, whose functions the section `sections` + its name may list.
    """

    kind: str
    parts: tuple[str, ...]
    steps: tuple[Step, ...]
    sections: OmittedIfNone[str] = None


class Owners(Model):
    """All loaded code lies in `length` bytes from `start`. `read` gives a given address's bytes."""

    start: Unsigned
    length: Unsigned
    lists: tuple[OwnerList, ...]
    read: tuple[Step, ...]

"""What a Bundle keeps of the site file that it was compiled with."""

from rimm_compiler.plan.base import Hex, Index, Model, OmittedIfEmpty, OmittedIfNone, Unsigned


class BuildId(Model):
    """Where a module's note of its build lies, up to the end of that page, and its digest."""

    space: Index
    offset: Unsigned
    length: Unsigned
    digest: Hex


class Patch(Model):
    """A live patch replaces the function `old` with its own at the offset `new`."""

    old: str
    new: Unsigned


class ApprovedModule(Model):
    """One build of a module. `section` has its Reference, unless there is a `problem`.

    `build_id` tells it from other builds of that name, and proves nothing.
    """

    name: str
    content: str
    section: str
    problem: OmittedIfNone[str] = None
    build_id: OmittedIfNone[BuildId] = None
    patches: OmittedIfEmpty[tuple[Patch, ...]] = ()


class SiteCopy(Model):
    """The file, the names of the parameters that it set, and its modules for this kernel."""

    name: str
    text: str
    parameters: OmittedIfEmpty[tuple[str, ...]] = ()
    modules: OmittedIfEmpty[tuple[ApprovedModule, ...]] = ()

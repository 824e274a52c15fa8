"""Whether a new release keeps the promises that its version number makes."""

from collections.abc import Iterator, Mapping

from packaging.version import Version

from rimm_dsl.errors import RimmError
from rimm_registry.checking import Workbench
from rimm_registry.contents import Contents
from rimm_registry.diffing.versions import understatement
from rimm_registry.models import parse_range
from rimm_registry.own_pack import compatible_range
from rimm_registry.prospect import Prospect, predecessor


def why_broken(prospect: Prospect, contents: Contents) -> str | None:
    """Why a published pack would not compile with what a consumer gets for it."""
    try:
        available = prospect.dependencies_of(contents) | prospect.plugins_of(contents)
    except RimmError:
        return None  # Part of what it needs comes from another registry.
    try:
        Workbench(lambda *_: []).require_compiles(contents, available)
    except RimmError as error:
        return error.cause
    return None


def _broken_dependents(prospect: Prospect, new: Contents) -> Iterator[str]:
    today = Prospect(prospect.repository)
    for dependent in prospect.dependents(new.name, new.summary.version):
        if (why := why_broken(prospect, dependent)) and not why_broken(today, dependent):
            yield f"{new.name} {new.summary.version} breaks a pack that depends on it: {why}"


def require_compatible(
    prospect: Prospect, new: Contents, available: Mapping[str, Contents]
) -> list[str]:
    """Refuse a version that understates its changes. Returns the dependents that it may break.

    A dependent whose range has no upper end cannot hold back a release that owns up to breaking it.
    """
    history, version = prospect.history(new.name), new.summary.version
    if not history or not (previous := predecessor(history, version)) or previous.flaw:
        return []
    cure = "Raise the version in pack.toml, or undo those changes."
    changes = prospect.changes(history, new, available)
    if why := understatement(previous.version, version, changes):
        raise RimmError(f"{new.name}: {why}", cure)
    broken = list(_broken_dependents(prospect, new))
    compatible = parse_range(compatible_range(previous.version))
    if broken and Version(version).base_version in compatible:
        raise RimmError("\n".join(broken), cure)
    return broken

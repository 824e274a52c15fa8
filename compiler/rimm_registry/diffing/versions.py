"""Whether a version number owns up to what a release changes."""

from collections.abc import Sequence

from packaging.version import Version

from rimm_registry.diffing.differences import Difference


def _least(old: Version, level: str) -> Version:
    """Before 1.0, each kind of change needs only the next smaller part to rise."""
    rank = ("major", "minor", "patch").index(level) + (old.major == 0)
    parts = [old.major, old.minor, old.micro][: rank + 1]
    return Version(".".join(map(str, [*parts[:-1], parts[-1] + 1, 0, 0][:3])))


def understatement(old: str, new: str, differences: Sequence[Difference]) -> str | None:
    """Why `new` is too small a step from `old`, if it is. A pre-release promises nothing."""
    before = Version(old)
    for level in () if before.is_prerelease else ("major", "minor"):
        least, causes = _least(before, level), [x.line for x in differences if x.level == level]
        if causes and Version(Version(new).base_version) < least:
            heading = f"version {new} understates its changes since {old}, which need {least}:"
            return "\n  ".join([heading, *causes[:20]])
    return None

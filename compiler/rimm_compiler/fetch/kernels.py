"""Which Debian packages, in which suite, hold the kernel of a name such as `6.12-cloud`."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rimm_compiler.fetch.apt import Apt
from rimm_dsl.errors import ErrorKind, RimmError

NEWEST = "newest"
CURE = "Give a kernel image with --kernel FILE."
_NAME = re.compile(rf"({NEWEST}|\d+\.\d+(?:\.\d+(?:-\d+)?)?)-(cloud|generic|rt)")
_PACKAGE = re.compile(
    r"linux-(?:image|binary)-(?:unsigned-)?"
    r"(?P<release>(?P<version>\d+\.\d+[^-]*(?:-\d[^-]*|-rc\d+)?)(?:-(?P<flavour>cloud|rt))?-amd64)"
    r"(?:-unsigned)?"
)
# The machine's own suites come first, and then the short lists that hold most series. These names
# follow Debian's releases, so they need no upkeep.
_SUITES = (
    "",
    "stable-backports",
    "stable-security",
    "oldstable-security",
    "oldstable-backports",
    "oldoldstable-security",
    "oldoldstable",
    "oldstable",
    "stable",
    "testing",
    "unstable",
    "experimental",
)
_LEADING_SUITES = ("stable-backports", "unstable", "experimental")


class Kernel(NamedTuple):
    """`version` is the release less its flavour. `packages` starts with that of the image."""

    version: str
    flavour: str
    packages: tuple[str, ...]
    has_modules: bool
    suite: str = ""

    @property
    def series(self) -> str:
        return ".".join(map(str, self.rank[1][:2]))

    @property
    def rank(self) -> tuple[bool, list[int]]:
        upstream, _, rest = self.version.replace("+", "-").partition("-")
        numbers = [*map(int, re.findall(r"\d+", upstream)), 0][:3]
        return "-rc" not in self.version, numbers + [int(n) for n in re.findall(r"\d+", rest)]

    def is_of(self, version: str) -> bool:
        return bool(re.match(rf"{re.escape(version)}(?!\d)", self.version))


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def split_name(name: str) -> tuple[str, str]:
    """The version and the flavour."""
    if not (parts := _NAME.fullmatch(name)):
        raise RimmError(
            f"{name} does not name a kernel",
            "Write a series, a release or `newest`, and then cloud, generic or rt: "
            "6.1-cloud, 6.12.95-generic or newest-rt.",
        )
    return parts[1], parts[2]


def kernels_among(packages: Iterable[str]) -> list[Kernel]:
    """Each release that these packages hold."""
    names, found = set(packages), []
    releases = {match["release"]: match for match in map(_PACKAGE.fullmatch, names) if match}
    for release, match in sorted(releases.items()):
        # Once the image has a package of its own, `linux-image-*` only depends on the parts.
        split = [f"linux-binary-unsigned-{release}", f"linux-binary-{release}"]
        whole = [f"linux-image-{release}-unsigned", f"linux-image-{release}"]
        image = next((name for name in split + whole if name in names), "")
        # The base package has the list of the modules that are built in.
        parts = (f"linux-modules-{release}", f"linux-base-{release}")
        modules = [name for name in parts if name in names and parts[0] in names]
        # A name such as linux-image-6.1-amd64 only depends on the latest release of its series.
        if image in split or (image and not re.fullmatch(r"\d+\.\d+", match["version"])):
            flavour, has_modules = match["flavour"] or "generic", image in whole or bool(modules)
            found.append(Kernel(match["version"], flavour, (image, *modules), has_modules))
    return found


def _offered(suite: str, flavour: str) -> Iterator[Kernel]:
    if suite == "oldoldstable-security":
        # The security archive has the oldest release only under its code name.
        suite = f"{Apt(CURE, 'oldoldstable').codename()}-security"
    for kernel in kernels_among(Apt(CURE, suite).names("linux-")):
        if kernel.flavour == flavour:
            yield kernel._replace(suite=suite)


def candidates(version: str, flavour: str) -> Iterator[Kernel]:
    """From each suite in turn, the latest release of `version` that comes with its modules.

    Debian keeps some superseded images without their modules. One of those is the last resort.
    """
    seen: list[Kernel] = []
    silent = []
    for suite in _SUITES:
        try:
            offered = list(_offered(suite, flavour))
        except RimmError:
            if not suite:
                raise
            silent.append(suite)  # Not every suite exists at all times.
            continue
        seen += offered
        if whole := [kernel for kernel in offered if kernel.has_modules and kernel.is_of(version)]:
            yield max(whole, key=lambda kernel: kernel.rank)
    if matching := [kernel for kernel in seen if kernel.is_of(version)]:
        if not any(kernel.has_modules for kernel in matching):
            yield max(matching, key=lambda kernel: kernel.rank)
        return
    series = dict.fromkeys(kernel.series for kernel in sorted(seen, key=lambda k: k.rank[1]))
    cure = f"They have {', '.join(series)}." if series else CURE
    cause = f"Debian's suites have no {flavour} kernel {version}"
    cause += f" ({', '.join(silent)} could not be read)" if silent else ""
    raise RimmError(cause, cure, ErrorKind.NOT_FOUND)


def newest_series(flavour: str) -> str:
    """The highest series that is released, and comes with its modules."""
    offered = (kernel for suite in _LEADING_SUITES for kernel in _offered(suite, flavour))
    if not (whole := [kernel for kernel in offered if kernel.has_modules]):
        raise RimmError(f"Debian's suites have no {flavour} kernel", CURE, ErrorKind.NOT_FOUND)
    return max(whole, key=lambda kernel: kernel.rank).series

"""RimmPkg: the Inspector as a self-contained EDK2 package."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from rimm_compiler.paths import shipped
from rimm_compiler.plugins import Catalog, load_catalog
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware import sources
from rimm_firmware.plugins.guard import guard
from rimm_firmware.policy import Policy, policy_and_key
from rimm_firmware.sources import Files

_EFER = 0xC0000080  # comes from the save state
_IN_BAND = b"""
# This package was made with --in-band, which overrides the platform's choice of mailbox.
[LibraryClasses]
  RimmMailboxLib|RimmPkg/Library/TpmMailbox.inf
"""


def package_files(catalog: Catalog, policy: Policy, root_key: bytes, in_band: bool) -> Files:
    files = sources.portable_sources(catalog, policy, root_key)
    files |= sources.read_folder("platform/edk2", "")
    driver = sorted(name for name in files if name.startswith(("Core/", "Driver/", "Plugins/")))
    files["Inspector.inf"] = sources.render("Inspector.inf", sources=driver, flags=sources.C_FLAGS)
    if in_band:
        files["Rimm.dsc.inc"] += _IN_BAND
    return files


def stm_resources(catalog: Catalog, policy: Policy) -> bytes:
    """What an SMI Transfer Monitor must allow these primitives, and no more."""

    def readers(*kinds: str) -> list[str]:
        return [p.identity for p in catalog if set(kinds) & set(p.manifest.plugin.reads)]

    return sources.render(
        "RimmStmResources.h",
        memory_readers=readers("virtual", "physical", "page-tables"),
        msr_readers=readers("msrs"),
        msrs=[msr for msr in policy.msrs if msr.index != _EFER],
    )


def write_package(
    parent: Path,
    root_public_key: Path,
    plugins: Iterable[Path] = (),
    policy: Path | None = None,
    in_band: bool = False,
) -> Path:
    """Make `parent/RimmPkg`, with a board's caps."""
    catalog = load_catalog(plugins)
    allowed, root_key = policy_and_key("board", policy, root_public_key)
    files = package_files(catalog, allowed, root_key, in_band)
    files["Include/RimmStmResources.h"] = stm_resources(catalog, allowed)
    guide = shipped("inspector-core") / "platform/PORTING.md"
    files["README.md"] = guide.read_bytes()
    guard(catalog)
    folder = parent / "RimmPkg"
    if folder.exists():
        raise RimmError(
            f"{folder} exists already",
            "Move it away, or choose a folder with -o.",
            ErrorKind.EXISTS,
        )
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".RimmPkg") as draft:
        sources.write_changed(Path(draft, "RimmPkg"), files)
        Path(draft, "RimmPkg").rename(folder)
    return folder

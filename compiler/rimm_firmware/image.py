"""Builds the lab's flash image: OVMF with the Inspector.

Each EDK2 source tree has one workspace in the cache, which all builds share under a lock, so that
another key or plugin recompiles a file or two. The source tree itself is only read.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from rimm_compiler.fetch.sources import fetch_edk2
from rimm_compiler.paths import cache_dir, locked, write_atomically
from rimm_compiler.plugins import load_catalog
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware import crypto_sources, ovmf, sources
from rimm_firmware.package import package_files
from rimm_firmware.plugins.guard import guard
from rimm_firmware.policy import policy_and_key
from rimm_firmware.sources import Files
from rimm_firmware.tools import Progress, require, run

BUILD_TOOLS = {"gcc": "gcc", "g++": "g++", "make": "make", "nasm": "nasm", "iasl": "acpica-tools"}
_BASE_TOOLS = ("GenFfs", "GenFv", "GenFw", "GenSec", "GenCrc32", "LzmaCompress")


def find_edk2(given: Path | None, progress: Progress = lambda _: None) -> Path:
    """The tree that is given, else that of `RIMM_EDK2`, else the distribution's."""
    edk2 = Path(given or os.environ.get("RIMM_EDK2") or fetch_edk2(progress=progress)).resolve()
    if not (edk2 / "OvmfPkg/OvmfPkgX64.dsc").is_file():
        raise RimmError(
            f"{edk2} is not an EDK2 source tree: it has no OvmfPkg/OvmfPkgX64.dsc",
            "Give the top of a checkout, or leave --edk2 out to fetch the distribution's.",
        )
    if not (edk2 / "CryptoPkg/Library/OpensslLib/openssl/crypto").is_dir():
        raise RimmError(
            f"{edk2} lacks OpenSSL", "Run `git submodule update --init` there.", ErrorKind.NOT_FOUND
        )
    return edk2


def workspace_of(edk2: Path) -> Path:
    return cache_dir("firmware", "trees", hashlib.sha256(bytes(edk2)).hexdigest()[:16])


def _prepare(workspace: Path, edk2: Path, progress: Progress) -> None:
    for program, package in BUILD_TOOLS.items():
        require(program, package)
    for path in (workspace, edk2):
        if any(character.isspace() or character in ":$#'\"" for character in str(path)):
            raise RimmError(
                f"EDK2's build tools cannot work in {path}",
                "Use a path with no space or quote. RIMM_CACHE moves the cache.",
                ErrorKind.UNSUPPORTED,
            )
    if (workspace / "Conf/target.txt").exists():
        return
    progress("Building EDK2's tools")
    tools = workspace / "BaseTools"
    shutil.rmtree(tools, ignore_errors=True)
    shutil.copytree(edk2 / "BaseTools", tools)
    make = ["make", f"-j{os.cpu_count()}", f"APPLICATIONS={' '.join(_BASE_TOOLS)}"]
    make.append("VFRAUTOGEN=")  # the image has no set-up forms, whose compiler is slow to build
    make.append(f"EDK2_PATH={edk2}")  # later releases take headers from MdePkg
    run("building EDK2's tools", make, tools / "Source/C", _environment(workspace, edk2))
    (workspace / "Conf").mkdir(exist_ok=True)
    for name in ("tools_def", "build_rule", "target"):
        shutil.copy(tools / f"Conf/{name}.template", workspace / f"Conf/{name}.txt")


def _environment(workspace: Path, edk2: Path) -> dict[str, str]:
    tools = workspace / "BaseTools"
    # Only what the build needs: EDK2 reads many variables, and a stray one would rebuild it all.
    return {
        "PATH": f"{tools}/BinWrappers/PosixLike:{os.environ['PATH']}",
        "WORKSPACE": str(workspace),
        "PACKAGES_PATH": f"{workspace}:{edk2}",
        "EDK_TOOLS_PATH": str(tools),
        "CONF_PATH": str(workspace / "Conf"),
        "PYTHON_COMMAND": sys.executable,
        "PYTHONHASHSEED": "1",
    }


def _toolchain(workspace: Path) -> str:
    """Older releases call it GCC5, and newer ones GCC."""
    return (
        "GCC5" if "*_GCC5_*_*_FAMILY" in (workspace / "Conf/tools_def.txt").read_text() else "GCC"
    )


def _build(
    workspace: Path, edk2: Path, files: Files, pcds: Sequence[str], progress: Progress
) -> bytes:
    toolchain = _toolchain(workspace)
    products = workspace / f"Build/OvmfX64/RELEASE_{toolchain}"
    image = products / "FV/OVMF.fd"
    progress("Building the firmware" + ("" if image.exists() else " (minutes, the first time)"))
    for path in workspace.glob("RimmPkg/**/*.*"):
        if path.relative_to(workspace).as_posix() not in files:
            path.unlink()
    crypto_sources.link_sources(workspace, edk2, [n for n in files if n.startswith("CryptoPkg/")])
    sources.write_changed(workspace, files)
    command = ["build", "-a", "X64", "-t", toolchain, "-b", "RELEASE", "-p", "Lab.dsc"]
    jobs = (os.cpu_count() or 1) + 1  # EDK2 pauses before it starts each job
    command += ["-n", str(jobs), *(f"-D{define}" for define in ovmf.DEFINES)]
    command += [f"--pcd={pcd}" for pcd in pcds]
    environment = _environment(workspace, edk2)
    run("the firmware build", command, workspace, environment, workspace / "build.log")
    # The link succeeds even if it has dropped the entry point and all that hangs on it.
    if b"rimm_serve_smi" not in (products / "X64/RimmInspector.debug").read_bytes():
        raise RimmError(
            "the firmware build left the Inspector out",
            f"See {workspace}/build.log.",
            ErrorKind.TOOL,
        )
    return image.read_bytes()


def prepare_build(progress: Progress = lambda _: None) -> None:
    """Do ahead the part of a first build that needs no key: `./dev` runs it beside others."""
    edk2 = find_edk2(None, progress)
    workspace = workspace_of(edk2)
    with locked(workspace / "lock"):
        _prepare(workspace, edk2, progress)
    guard(load_catalog())


def build_firmware(
    root_public_key: Path,
    plugins: Iterable[Path] = (),
    edk2: Path | None = None,
    progress: Progress = lambda _: None,
    policy: Path | None = None,
    in_band: bool = False,
    variant: ovmf.Variant | None = None,
) -> Path:
    """One flash image, variables and code, in the cache. Copy it before booting from it."""
    variant = variant or ovmf.Variant()
    if in_band and variant.smi_source == "gpi":
        cure = "Leave out --in-band, or choose another --smi-source."
        raise RimmError("an agent in the OS cannot raise an SMI on an input line", cure)
    catalog = load_catalog(plugins)
    allowed, root_key = policy_and_key("lab", policy, root_public_key)
    package = package_files(catalog, allowed, root_key, in_band)
    package |= sources.read_folder("platform/lab", "Lab")
    edk2 = find_edk2(edk2, progress)
    files = {f"RimmPkg/{name}": content for name, content in package.items()}
    derived = ovmf.platform_files(edk2, variant.smi_source)
    derived |= crypto_sources.shortened_libraries(edk2)
    files |= {name: text.encode() for name, text in derived.items()}
    image = (
        cache_dir("firmware", "images") / f"{sources.fingerprint(files, [edk2, *variant.pcds])}.fd"
    )
    if sources.reuse(image):
        return image
    guard(catalog)
    workspace = workspace_of(edk2)
    with locked(workspace / "lock"):
        if not image.exists():
            _prepare(workspace, edk2, progress)
            write_atomically(image, _build(workspace, edk2, files, variant.pcds, progress))
            sources.drop_unused(image.parent)
    return image

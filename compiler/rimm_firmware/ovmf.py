"""Derives the lab's platform files from those of OVMF. An `!include` of its DSC does not work."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rimm_dsl.errors import ErrorKind, RimmError

SmiSource = Literal["root-handler", "sw-dispatch", "gpi"]
_SMI_SOURCES = {"root-handler": "RootHandler", "sw-dispatch": "SwDispatch", "gpi": "GpiDispatch"}
_PCD = re.compile(r"(\w+\.)?Pcd\w+=\w+", re.ASCII)


@dataclass(frozen=True)
class Variant:
    """How an image differs from the usual one, so that it is like some board's."""

    smi_source: SmiSource = "root-handler"
    pcds: Sequence[str] = ()
    """Each is `NAME=VALUE`, and overrides the platform's."""

    def __post_init__(self) -> None:
        if self.smi_source not in _SMI_SOURCES:
            cure = f"Give one of {', '.join(_SMI_SOURCES)}."
            raise RimmError(f"{self.smi_source!r} is not a source of SMIs", cure)
        for pcd in self.pcds:
            if not _PCD.fullmatch(pcd):
                cure = "Write it as PcdCpuSmmBlockStartupThisAp=TRUE, with a number or a truth."
                raise RimmError(f"{pcd!r} does not set a PCD", cure)


DEFINES = (
    "SMM_REQUIRE=TRUE",
    "FD_SIZE_4MB",
    "BUILD_SHELL=FALSE",
    "NETWORK_ENABLE=FALSE",
    # In every image, so that an in-band one differs by one library. With no TPM it does nothing.
    "TPM2_ENABLE=TRUE",
    "TPM1_ENABLE=FALSE",
)

# The lab boots a kernel that QEMU hands over, or an EFI program from a disk, on a serial line.
_UNNEEDED = re.compile(
    r"^\s*(INF\s+)?\S*/("
    r"EbcDxe|VirtioScsi|VirtioRng|VirtioNet|VirtioGpu|VirtioFsDxe|VirtioSerial|VirtioKeyboard"
    r"|UdfDxe|RamDiskDxe|ScsiBusDxe|ScsiDiskDxe|[UEX]hciDxe|Usb\w+Dxe"
    r"|QemuVideoDxe|QemuRamfbDxe|GraphicsConsoleDxe|Ps2KeyboardDxe|LogoDxe"
    r"|BootGraphicsResourceTableDxe|DriverHealthManagerDxe|DisplayEngineDxe|PlatformDxe/Platform"
    r"|UiApp|SetupBrowserDxe|Tcg2ConfigDxe"
    r"|BootManagerMenuApp|VirtioInput|CxlDxe|IgvmSecureBootDxe|Hash2DxeCrypto"
    r")\.inf[ \t]*(\{[^}]*\})?[ \t]*$",
    re.MULTILINE,
)
_NETWORK_SETTINGS = re.compile(
    r"^(!include NetworkPkg/Network\w*Pcds|\s*gEfiNetworkPkgTokenSpaceGuid)\..*$", re.MULTILINE
)

_TPM_INCLUDE = re.compile(r"^!include (\S*OvmfTpm(ComponentsDxe.dsc|Dxe.fdf).inc)$", re.MULTILINE)

_INSPECTOR = """
# Debugging information takes time to make, so only the SMM drivers have it.
[BuildOptions]
  GCC:*_*_*_CC_FLAGS = -g0
[BuildOptions.common.EDKII.DXE_SMM_DRIVER]
  GCC:*_*_*_CC_FLAGS = -g

[LibraryClasses]
  RimmSmiSourceLib|RimmPkg/Library/{smi_source}.inf
  RimmMailboxLib|RimmPkg/Library/PciMailbox.inf

[PcdsFixedAtBuild]
  # QEMU locks the default SMBASE away as SMRAM, and the memory map shows it only as reserved.
  gRimmPkgTokenSpaceGuid.PcdRimmExtraSmramBase|0x30000
  gRimmPkgTokenSpaceGuid.PcdRimmExtraSmramSize|0x20000
  gRimmPkgTokenSpaceGuid.PcdRimmSmiEnablePort|0x630
  gRimmPkgTokenSpaceGuid.PcdRimmGpi|7

[PcdsFeatureFlag]
  gRimmPkgTokenSpaceGuid.PcdRimmLab|TRUE

!include RimmPkg/Rimm.dsc.inc

[Components]
  RimmPkg/Lab/Lab.inf
  # These must keep compiling, whichever libraries this image has.
  RimmPkg/Library/FixedMailbox.inf
  RimmPkg/Library/GpiDispatch.inf
  RimmPkg/Library/SwDispatch.inf
"""


def _replace(text: str, pattern: str, replacement: str, file: Path) -> str:
    changed, count = re.subn(pattern, replacement, text, count=1, flags=re.MULTILINE)
    if not count:
        raise RimmError(
            f"{file} is not laid out as expected: nothing matches {pattern}",
            "Use EDK2 2022.11, 2025.02 or 2026.08.",
            ErrorKind.UNSUPPORTED,
        )
    return changed


def _needed(file: Path, edk2: Path) -> str:
    whole = _TPM_INCLUDE.sub(lambda found: (edk2 / found[1]).read_text(), file.read_text())
    return _UNNEEDED.sub("", whole)


def platform_files(edk2: Path, smi_source: SmiSource = "root-handler") -> dict[str, str]:
    """`Lab.dsc` and `Lab.fdf`: OVMF with SMM and the Inspector, less what the lab never uses."""
    dsc_file, fdf_file = (edk2 / "OvmfPkg" / f"OvmfPkgX64.{kind}" for kind in ("dsc", "fdf"))
    dsc, fdf = (_needed(file, edk2) for file in (dsc_file, fdf_file))
    dsc = _replace(dsc, r"(FLASH_DEFINITION\s*=).*", r"\1 Lab.fdf", dsc_file)
    dsc = _NETWORK_SETTINGS.sub("", dsc)
    fdf = re.sub(r"^!include (?=[^/\s]+$)", "!include OvmfPkg/", fdf, flags=re.MULTILINE)
    drivers = r"\g<0>\nINF RimmPkg/Lab/Lab.inf\n!include RimmPkg/Rimm.fdf.inc"
    fdf = _replace(fdf, r"^INF\s+\S+/PiSmmCpuDxeSmm.inf$", drivers, fdf_file)
    dsc += _INSPECTOR.format(smi_source=_SMI_SOURCES[smi_source])
    return {"Lab.dsc": dsc, "Lab.fdf": fdf}

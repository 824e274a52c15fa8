"""What a user chooses about a lab node."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Image = Literal["busybox", "debian"]


@dataclass(frozen=True)
class Machine:
    kernel: Path
    modules: Path | None = None
    cpu: str | None = None
    cpus: int = 2
    memory_mib: int = 512
    append: str = ""
    kvm: bool = False
    copies: Sequence[str] = ()
    """Host files for the guest, each `FILE` or `FILE:/PATH`."""
    qemu_arguments: Sequence[str] = ()
    boot_timeout_s: int = 300
    dom0: Path | None = None
    """The Linux kernel under Xen. `modules` and `append` are then this kernel's."""
    in_band: bool = False
    """It has a TPM, and is measured through an agent in the guest."""
    image: Image = "busybox"
    """The guest's root: BusyBox alone, or Debian with systemd."""
    disk: Path | None = None
    """A raw or qcow2 disk with a root of the user's own. It is never written to."""
    board: str = ""
    """The real board to look like, such as `save-state=intel`. The default is `RIMM_BOARD`."""

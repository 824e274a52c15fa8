"""`kernels`: what a folder of kernels holds, as the daemon reads it."""

from pathlib import Path

from rimm_compiler.os.linux.image import folder as folders
from rimm_lab.reports import Failure, Report
from rimmkit.basics import StrPath


class ListedKernel(Report):
    release: str
    file: Path
    kernel: Path
    """What to give as a kernel for `file` together with its packages of modules."""
    modules: int
    image_id: str
    fingerprint: str
    """It changes when the image or a module does."""


class KernelListing(Report):
    kernels: list[ListedKernel]
    problems: list[Failure]
    """Why a file that looks like a kernel cannot be used."""


def list_kernels(folder: StrPath) -> KernelListing:
    """The kernels in a folder and in the folders below it, each once."""
    listing = folders.list_kernels(Path(folder))
    return KernelListing(
        kernels=[ListedKernel.model_validate(vars(kernel)) for kernel in listing.kernels],
        problems=[Failure(cause=x.cause, cure=x.cure, kind=x.kind) for x in listing.problems],
    )

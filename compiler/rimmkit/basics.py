"""What most calls take or raise."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rimm_compiler.given_kernel import Kernel
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_lab.machine import Machine
from rimm_lab.rimmd import Answer, ask_rimmd, silent

if TYPE_CHECKING:
    from rimm_dsl.diagnostics import Diagnostic

__all__ = ["Answer", "ErrorKind", "Kernel", "Machine", "RimmError", "ask_rimmd"]

StrPath = str | Path
Settings = Mapping[str, object] | None

DEFAULT_KERNEL = "6.1-cloud"
"""What is fetched for a job that needs some kernel, and was given none."""


@dataclass(frozen=True)
class Listener:
    """What a call has to say while it works. Each callback does nothing unless you give it."""

    progress: Callable[[str], None] = silent
    """Hears of each step that takes time, and each line that `rimmd` logs."""
    note: Callable[[str], None] = silent
    """Hears what the user should know, though it stops nothing."""
    diagnostic: Callable[["Diagnostic"], None] = silent
    """Hears the compiler's errors and warnings, where the result does not hold them."""


SILENT = Listener()


KernelLike = Kernel | StrPath
Kernels = KernelLike | Iterable[KernelLike] | None
Paths = StrPath | Iterable[StrPath] | None


def path_of(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def paths_of(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else [Path(x) for x in paths or ()]


def words_of(words: str | Iterable[str]) -> list[str]:
    return [words] if isinstance(words, str) else list(words)

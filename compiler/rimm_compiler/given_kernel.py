"""A kernel as a user gives it. This module is quick to import, and `load` does the work."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rimm_compiler.target import Target


@dataclass(frozen=True)
class Kernel:
    """An image, a package or a root, with the files that do not lie beside it."""

    image: str | Path
    symbols: str | Path | None = None
    modules: str | Path | None = None
    types: str | Path | None = None

    def load(self) -> "Target":
        from rimm_compiler.loading import load_target

        return load_target(self.image, self.symbols, self.modules, self.types)

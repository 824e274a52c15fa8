"""What the compiler takes from a site file. `rimmd` reads it, and says which entries stand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

FILE_NAME = "rimm-site.toml"
VARIABLE = "RIMM_SITE"


class ApprovedFile(NamedTuple):
    path: Path
    content: str
    """`sha256:` and the digest that the file must have."""


@dataclass(frozen=True)
class Site:
    path: Path
    text: str
    parameters: Mapping[str, object]
    """By `pack.name`."""
    modules: Sequence[ApprovedFile] = ()
    named: Sequence[tuple[str, str]] = ()
    """The kind of each entry that names a Check or trigger, and that name or pattern."""

    def settings_for(self, packs: set[str], given: Mapping[str, object]) -> dict[str, object]:
        """The parameters of these packs, less those that are `given` in either spelling."""
        parts = {key: key.partition(".") for key in self.parameters}
        return {
            key: self.parameters[key]
            for key, (pack, _, name) in parts.items()
            if pack in packs and key not in given and name not in given
        }

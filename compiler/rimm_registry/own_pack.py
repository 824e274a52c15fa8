"""A project that is itself a pack, whose `pack.toml` says what it depends on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from packaging.version import Version

from rimm_compiler.pack import MANIFEST
from rimm_compiler.paths import write_atomically
from rimm_dsl.text import saved_like, text_of
from rimm_registry.contents import Contents, identify, read_contents


def compatible_range(version: str) -> str:
    """From `version` up to the next one that may break its users."""
    parsed = Version(version)
    return f">={parsed.public},<{parsed.major + 1 if parsed.major else f'0.{parsed.minor + 1}'}"


@dataclass(frozen=True)
class OwnPack:
    folder: Path
    name: str
    dependencies: Mapping[str, str]
    """Those that come from a registry, and not by a path."""

    @classmethod
    def find(cls, folder: Path) -> "OwnPack | None":
        if not (folder / MANIFEST).is_file():
            return None
        pack = identify({MANIFEST: (folder / MANIFEST).read_bytes()}, folder)
        manifest, needs = pack.pack().manifest, pack.summary.dependencies
        paths = manifest.paths if manifest else {}
        return cls(folder, pack.name, {x: needs[x] for x in needs if x not in paths})

    def contents(self) -> Contents:
        return read_contents(self.folder)

    def edit(self, ranges: Mapping[str, str | None]) -> None:
        """Set dependencies, or with None drop them. Comments and layout stay."""
        path = (self.folder / MANIFEST).resolve()
        original = path.read_bytes()
        document = tomlkit.parse(text_of(original))
        table = document.setdefault("dependencies", tomlkit.table())
        for name, versions in ranges.items():
            if versions is None:
                table.pop(name, None)
            elif isinstance(table.get(name), dict):
                table[name]["version"] = versions
            else:
                table[name] = versions
        content = saved_like(original, tomlkit.dumps(document))
        write_atomically(path, content, path.stat().st_mode & 0o777)

"""Finds the `.rimm` files of a folder. What might hold a Check is found, or else is named."""

import os
import stat
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from rimm_compiler import inputs
from rimm_compiler.pack.manifest import MANIFEST
from rimm_dsl.errors import RimmError, kind_of

SUFFIX = ".rimm"
INSTALLED = "rimm_packs"

# Emacs's locks, and the attributes that macOS keeps on other file systems.
_LITTER = (".#", "._")
_MEND = "Mend or remove it. What has a name that starts with a dot is no part of a pack."


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == INSTALLED


def has_suffix(name: str) -> bool:
    return name.lower().endswith(SUFFIX)


def is_source(path: str) -> bool:
    return has_suffix(path) and not any(map(_is_hidden, path.split("/")))


@dataclass
class Sources:
    """`notes` name what is left out by rule. With any of `faults`, Checks may be missing."""

    paths: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[RimmError] = field(default_factory=list)

    def complete(self) -> list[Path]:
        """The paths, if nothing can be missing from them."""
        if self.faults:
            raise self.faults[0]
        return self.paths


def find_sources(folder: Path, nested: bool = False) -> Sources:
    """Those of the pack in `folder`, and with `nested` those of packs inside it.

    Links are followed. A folder that is reached twice is read once, by its own name if it has one.
    """
    found, waiting, seen = Sources(), deque([folder]), set()
    while waiting:
        path = waiting.popleft()
        inputs.note(path)
        try:
            mode = path.stat().st_mode
            if stat.S_ISDIR(mode):
                belongs = path == folder or _belongs(path, nested, found)
                if belongs and path.resolve() not in seen:
                    seen.add(path.resolve())
                    children = _children(path, found)
                    waiting.extendleft(child for child in children if not child.is_symlink())
                    waiting.extend(child for child in children if child.is_symlink())
            elif has_suffix(path.name):
                if not stat.S_ISREG(mode):
                    raise RimmError(f"{path} is not a plain file", _MEND)
                found.paths.append(path)
        except RimmError as fault:
            found.faults.append(fault)
        except OSError as error:
            doing = "follow the link" if os.path.islink(path) else "read"  # noqa: PTH114
            cause = f"cannot {doing} {path}: {error.strerror}"
            found.faults.append(RimmError(cause, _MEND, kind_of(error)))
    found.paths.sort()
    return found


def _children(folder: Path, found: Sources) -> list[Path]:
    children = sorted(folder.iterdir())
    found.notes += [
        f"{child} is left out, because its name starts with a dot"
        for child in children
        if _is_hidden(child.name) and has_suffix(child.name) and not child.name.startswith(_LITTER)
    ]
    return [child for child in children if not _is_hidden(child.name)]


def _belongs(folder: Path, nested: bool, found: Sources) -> bool:
    if folder.parent.resolve().is_relative_to(folder.resolve()):
        raise RimmError(f"the link {folder} leads to a folder that it lies in", _MEND)
    if nested or not (folder / MANIFEST).exists():
        return True
    if folder.is_symlink():
        cure = "Remove the link, and name both packs in the command."
        raise RimmError(f"the link {folder} leads to another pack", cure)
    found.notes.append(f"{folder} is left out, because it is a pack of its own")
    return False

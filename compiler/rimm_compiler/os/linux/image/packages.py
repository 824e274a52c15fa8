"""Takes the kernel images and the modules out of a package, once, into the cache.

The folder gets `images/N` and `modules/RELEASE/...`. It holds plain files only, under names that
are checked here, so nothing in a package can write or point outside it.
"""

import hashlib
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from rimm_compiler.fetch.sources import fetch_once
from rimm_compiler.os.linux.image.bzimage import is_bzimage
from rimm_compiler.os.linux.image.uki import is_uki
from rimm_compiler.target import archives, btf
from rimm_compiler.target.files import map_file
from rimm_dsl.errors import ErrorKind, RimmError

_LAYOUT = 2
_PART = r"\w[\w.,+~^@=-]{0,200}"
_MODULE = re.compile(
    rf"(?:^|/)(?<!/debug/)(?<!/debug/usr/)lib/modules/"
    rf"((?:{_PART}/){{1,16}}(?:{_PART}\.ko(?:\.(?:xz|gz|zst))?|modules\.builtin))$"
)
# A vmlinux, or another architecture's image, is told from other programs by its name.
_NAMED_AS_IMAGE = re.compile(r"(?:^|/)vmlinu[xz](?:-\d[^/]*|\.gz|\.xz|\.zst|\.unsigned)?$")
_CHECKSUMS = (".hmac", ".sig", ".sha256")


@dataclass(frozen=True)
class Package:
    path: Path
    folder: Path

    @property
    def images(self) -> list[Path]:
        """The files that may be a kernel, or its types."""
        return sorted((self.folder / "images").iterdir())

    @property
    def module_folders(self) -> list[Path]:
        return sorted((self.folder / "modules").iterdir())


def unpacked(path: Path) -> Package:
    name = f"{hashlib.sha256(map_file(path)).hexdigest()[:32]}-{_LAYOUT}"
    return Package(path, fetch_once("packages", name, lambda folder: _unpack(path, folder)))


def _destination(name: str, start: bytes, number: int) -> str | None:
    if module := _MODULE.search(name):
        return f"modules/{module[1]}"
    named = _NAMED_AS_IMAGE.search(name) and not name.endswith(_CHECKSUMS)
    if named or is_bzimage(start) or is_uki(start) or start.startswith(btf.MAGIC):
        return f"images/{number:06}"
    return None


def _unpack(path: Path, folder: Path) -> None:
    for name in ("images", "modules"):
        (folder / name).mkdir()
    with archives.opened(path) as members:
        for number, member in enumerate(members):
            start = next(member.blocks, b"")
            if not (place := _destination(member.name, start, number)):
                continue
            try:
                (folder / place).parent.mkdir(parents=True, exist_ok=True)
                with (folder / place).open("wb") as copy:
                    copy.writelines(chain([start], member.blocks))
            except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
                cause = f"{path} is damaged: a file and a folder in it have the same name"
                raise RimmError(cause, "Download the package again.", ErrorKind.DAMAGED) from error

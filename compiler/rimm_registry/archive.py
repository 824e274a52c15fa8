"""Reproducible archives of a pack or plugin, and the checks that make a stranger's safe to open.

An archive is only ever opened in memory. What reaches the disk is a mapping of checked names to
bytes, so no archive can create a link, a device or a file outside its folder.
"""

import gzip
import hashlib
import io
import os
import re
import tarfile
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.text import portable

Files = Mapping[str, bytes]

SUFFIX = ".rimmpack"
MAGIC = b"\x1f\x8b"
MAX_BYTES = 64 << 20
MAX_FILES = 2000
# The content, and for each file its padding and a header that has room for a long name.
MAX_ARCHIVE_BYTES = MAX_BYTES + (MAX_FILES + 16) * 2048

_MARKER = ".rimm-archive"
_FORMAT = b"1\n"
_LEFT_OUT_NAMES = {"rimm.lock", "rimm_packs", "__pycache__"}
_LEFT_OUT_ENDINGS = (SUFFIX, ".bundle", ".bundle.sig", "~")
_PRIVATE_KEY = re.compile(rb"^-----BEGIN [A-Z ]*PRIVATE KEY-----", re.MULTILINE)
_ASK_PUBLISHER = "Do not use it. Its publisher should make it again with `rimm pack`."


def holds_private_key(content: bytes) -> bool:
    return _PRIVATE_KEY.search(content) is not None


def _left_out(name: str) -> bool:
    return name.startswith(".") or name in _LEFT_OUT_NAMES or name.endswith(_LEFT_OUT_ENDINGS)


def _check_limits(what: str, count: int, size: int, cure: str) -> None:
    if count > MAX_FILES:
        raise RimmError(
            f"{what} holds more than the limit of {MAX_FILES:,} files", cure, ErrorKind.LIMIT
        )
    if size > MAX_BYTES:
        raise RimmError(
            f"{what} unpacks to more than the limit of {MAX_BYTES >> 20} MiB", cure, ErrorKind.LIMIT
        )


def _check_name(what: str, name: str, cure: str) -> None:
    parts = name.split("/")
    if name.startswith("/") or ".." in parts or "\\" in name:
        raise RimmError(f"{what} has a path that leaves its folder: {name}", cure)
    if not name.isprintable() or len(name.encode()) > 240 or not all(parts):
        raise RimmError(f"{what} has an unprintable or overlong file name: {name[:240]!a}", cure)
    if any(map(_left_out, parts)):
        raise RimmError(f"{what} holds {name}, which is never part of a pack", cure)


def _check_distinct(what: str, names: Iterable[str], cure: str) -> None:
    """Each name must stay its own file on a file system that ignores letter case."""
    folded = [name.casefold() for name in names]
    taken = {str(parent) for name in folded for parent in PurePosixPath(name).parents}
    for name in folded:
        if name in taken:
            raise RimmError(f"{what} uses the name {name} twice, letter case aside", cure)
        taken.add(name)


def _walk(folder: Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not _left_out(entry.name)]
    for entry in kept:
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(Path(entry))
        else:
            yield entry


def read_folder(folder: Path) -> dict[str, bytes]:
    """The files that an archive of `folder` holds."""
    cure = "Remove or rename what is not part of the pack. Hidden files are left out."
    found, size = [], 0
    for entry in _walk(folder):
        if not entry.is_file(follow_symlinks=False):
            raise RimmError(
                f"{entry.path} is a link or a special file",
                "A pack holds plain files only: put a copy in its place.",
            )
        name = unicodedata.normalize("NFC", Path(entry).relative_to(folder).as_posix())
        _check_name(str(folder), name, cure)
        found.append((name, Path(entry)))
        size += entry.stat().st_size
        _check_limits(str(folder), len(found), size, cure)
    _check_distinct(str(folder), (name for name, _ in found), cure)
    files = {name: portable(path.read_bytes()) for name, path in sorted(found)}
    for name, content in files.items():
        if holds_private_key(content):
            raise RimmError(f"{folder / name} holds a private key", "Move it out of the pack.")
    return files


def write_folder(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def content_digest(files: Files) -> str:
    """A digest of names and contents, which an archive and its unpacked folder share."""
    lines = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def build(files: Files) -> bytes:
    """A gzipped tar that records no time, owner or permission of the machine that made it."""
    output = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=output, mode="wb", mtime=0) as zipped,
        tarfile.open(fileobj=zipped, mode="w", format=tarfile.PAX_FORMAT) as tar,
    ):
        for name, content in [(_MARKER, _FORMAT), *sorted(files.items())]:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return output.getvalue()


def _members(what: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as zipped:
        plain = zipped.read(MAX_ARCHIVE_BYTES + 1)
    if len(plain) > MAX_ARCHIVE_BYTES:
        _check_limits(what, 0, len(plain), _ASK_PUBLISHER)
    count = size = 0
    with tarfile.open(fileobj=io.BytesIO(plain), mode="r:") as tar:
        for member in tar:
            if member.name != _MARKER or member.offset:
                _check_name(what, member.name, _ASK_PUBLISHER)
                count, size = count + 1, size + member.size
                _check_limits(what, count, size, _ASK_PUBLISHER)
            if member.issym() or member.islnk():
                raise RimmError(f"{what} holds a link: {member.name}", _ASK_PUBLISHER)
            if not member.isreg() or member.issparse() or member.size < 0:
                raise RimmError(f"{what} holds {member.name}, not a plain file", _ASK_PUBLISHER)
            content = plain[member.offset_data : member.offset_data + member.size]
            yield member.name, portable(content)


def unpack(data: bytes, what: str = "the archive") -> dict[str, bytes]:
    try:
        members = list(_members(what, data))
    except (OSError, EOFError, ValueError, RecursionError, zlib.error, tarfile.TarError) as error:
        raise RimmError(
            f"{what} is damaged or no pack archive: {error}", _ASK_PUBLISHER, ErrorKind.DAMAGED
        ) from None
    _check_distinct(what, (name for name, _ in members), _ASK_PUBLISHER)
    files = dict(members)
    marker = files.pop(_MARKER, None)
    if marker is None:
        raise RimmError(f"{what} was not made by `rimm pack`", _ASK_PUBLISHER, ErrorKind.DAMAGED)
    if marker != _FORMAT:
        raise RimmError(
            f"{what} has a format that this rimm does not know",
            "Upgrade rimmkit.",
            ErrorKind.UNSUPPORTED,
        )
    return files


def read_file(path: Path) -> dict[str, bytes]:
    if (size := path.stat().st_size) > MAX_ARCHIVE_BYTES:
        _check_limits(str(path), 0, size, _ASK_PUBLISHER)
    return unpack(path.read_bytes(), str(path))

"""The guest's root file system: BusyBox, an init script, and the user's own files."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rimm_compiler.target.elf import Elf
from rimm_dsl.errors import ErrorKind, RimmError

_FOLDERS = ("dev", "mnt", "proc", "root", "run", "sys", "tmp", "usr/local/bin")
_CONSOLE = (5, 1)


class Entry(NamedTuple):
    mode: int
    content: bytes = b""


def program(content: bytes) -> Entry:
    return Entry(stat.S_IFREG | 0o755, content)


def data(content: bytes) -> Entry:
    return Entry(stat.S_IFREG | 0o644, content)


def script(name: str) -> Entry:
    return program((Path(__file__).with_name("guest") / name).read_bytes())


def busybox() -> Path:
    """A static BusyBox: the one that `RIMM_BUSYBOX` names, else the one on PATH."""
    cure = "Install busybox-static, or set RIMM_BUSYBOX to a static x86-64 BusyBox."
    found = os.environ.get("RIMM_BUSYBOX") or shutil.which("busybox")
    if not found:
        raise RimmError("BusyBox is not installed", cure, ErrorKind.TOOL)
    if Elf(Path(found).read_bytes(), found).section(".interp"):
        raise RimmError(
            f"{found} needs shared libraries, and the guest has none", cure, ErrorKind.TOOL
        )
    return Path(found)


def copied(source: Path, destination: PurePosixPath) -> Iterator[tuple[str, Entry]]:
    """The entries for a file or a whole folder of the host."""
    if not source.exists():
        raise RimmError(
            f"there is no {source} to copy",
            "Write --copy FILE or --copy FILE:/PATH.",
            ErrorKind.NOT_FOUND,
        )
    for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
        if path.is_file():
            name = destination / path.relative_to(source)
            yield str(name).lstrip("/"), Entry(path.stat().st_mode, path.read_bytes())


def _base() -> dict[str, Entry]:
    tools = busybox()
    applets = subprocess.run([tools, "--list"], capture_output=True, text=True, check=True).stdout
    links = {f"bin/{name}": b"busybox" for name in applets.split()}
    links |= {"sbin": b"bin", "usr/bin": b"../bin", "usr/sbin": b"../bin"}
    return {
        **{name: Entry(stat.S_IFDIR | 0o755) for name in _FOLDERS},
        **{name: Entry(stat.S_IFLNK | 0o777, target) for name, target in links.items()},
        "tmp": Entry(stat.S_IFDIR | 0o1777),
        "dev/console": Entry(stat.S_IFCHR | 0o600),
        "bin/busybox": program(tools.read_bytes()),
        "init": script("init.sh"),
        "lib/rimm/shell.sh": script("shell.sh"),
        "etc/passwd": data(b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"),
        "etc/group": data(b"root:x:0:\nnogroup:x:65534:\n"),
        "etc/hosts": data(b"127.0.0.1 localhost rimm-lab\n::1 localhost\n"),
    }


def _record(number: int, name: str, entry: Entry) -> bytes:
    """One file in cpio's "newc" form, owned by root and with no date."""
    path = os.fsencode(name) + b"\0"
    device = _CONSOLE if stat.S_ISCHR(entry.mode) else (0, 0)
    fields = (number, entry.mode, 0, 0, 1, 0, len(entry.content), 0, 0, *device, len(path), 0)
    head = b"070701" + b"".join(b"%08x" % field for field in fields) + path
    return b"".join(part + bytes(-len(part) % 4) for part in (head, entry.content))


def initramfs(extra: Mapping[str, Entry]) -> bytes:
    return archive(_base() | dict(extra))


def archive(files: Mapping[str, Entry]) -> bytes:
    """It is uncompressed, for a quick boot. The same input gives the same bytes."""
    entries = dict(files)
    parents = {str(parent) for name in entries for parent in PurePosixPath(name).parents[:-1]}
    entries = dict.fromkeys(parents, Entry(stat.S_IFDIR | 0o755)) | entries
    ordered = [*sorted(entries.items()), ("TRAILER!!!", Entry(0))]
    return b"".join(_record(number, *item) for number, item in enumerate(ordered, 1))

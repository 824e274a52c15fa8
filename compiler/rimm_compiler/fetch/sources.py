"""Distribution kernels and the EDK2 source, each fetched once."""

import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from rimm_compiler.fetch.apt import Apt
from rimm_compiler.paths import cache_dir, locked
from rimm_dsl.errors import RimmError

Progress = Callable[[str], None]


def fetch_once(kind: str, name: str, fill: Callable[[Path], None]) -> Path:
    """The cache folder `kind/name`, filled by `fill`. An interrupted fetch leaves nothing."""
    parent = cache_dir(kind)
    folder, draft = parent / name, parent / f".{name}.partial"
    with locked(parent / f".{name}.lock"):
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            fill(draft)
            draft.rename(folder)
    return folder


def fetch_kernel(name: str, progress: Progress = lambda _: None) -> Path:
    """The `vmlinuz` of a Debian kernel such as `6.1-cloud` or `6.12-generic`.

    `modules/` and `package.deb` lie beside it.
    """
    parts = re.fullmatch(r"(\d+\.\d+)-(cloud|generic)", name)
    if not parts:
        raise RimmError(f"{name} does not name a kernel", "Write it as 6.1-cloud or 6.12-generic.")
    flavour = "cloud-" if parts[2] == "cloud" else ""

    def fill(folder: Path) -> None:
        apt = Apt("Give a kernel image with --kernel FILE.")
        series = re.escape(parts[1])
        package = apt.newest(rf"linux-image-{series}\.\d+(-\d+|\+deb\d+)-{flavour}amd64-unsigned")
        progress(f"Fetching {package}")
        root = apt.unpack(package, folder)
        next(root.glob("boot/vmlinuz-*")).rename(folder / "vmlinuz")
        next(root.glob("**/lib/modules/*")).rename(folder / "modules")
        shutil.rmtree(root)

    return fetch_once("kernels", name, fill) / "vmlinuz"


def fetch_edk2(suite: str = "", progress: Progress = lambda _: None) -> Path:
    """The EDK2 source tree of this machine's suite, or of `suite`, with Debian's patches."""

    def fill(folder: Path) -> None:
        apt = Apt("Give an EDK2 source tree with --edk2 DIR.", suite)
        progress("Fetching the EDK2 source")
        # The tarballs are all that is needed, and some mirrors do not serve the .dsc.
        for part in ("--tar-only", "--diff-only"):
            apt.run("apt-get", "source", "--download-only", part, "edk2", cwd=folder)
        tarballs = sorted(folder.glob("*.tar.*"))
        for tarball in tarballs:
            strip = "0" if ".debian." in tarball.name else "1"
            subprocess.run(
                ["tar", "xf", tarball, "--strip-components", strip], cwd=folder, check=True
            )
            tarball.unlink()
        patches = folder / "debian" / "patches"
        for line in (patches / "series").read_text().splitlines():
            if patch := line.partition("#")[0].split():
                command = ["patch", "-p1", "-s", "--binary", "-i", str(patches / patch[0])]
                subprocess.run(command, cwd=folder, check=True)

    return fetch_once("edk2", suite or "system", fill)

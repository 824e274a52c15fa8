"""Distribution kernels and the EDK2 source, each fetched once."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from rimm_compiler.fetch import kernels
from rimm_compiler.fetch.apt import Apt, run_tool
from rimm_compiler.paths import cache_dir, locked
from rimm_dsl.errors import ErrorKind, RimmError

Progress = Callable[[str], None]
_KEPT_AS = ("package.deb", "modules.deb", "base.deb")


def fetch_once(kind: str, name: str, fill: Callable[[Path], None]) -> Path:
    """The cache folder `kind/name`, filled by `fill`. An interrupted fetch leaves nothing."""
    parent = cache_dir(kind)
    folder, draft = parent / name, parent / f".{name}.partial"
    with locked(parent / f".{name}.lock"):
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                fill(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder


def fetch_kernel(name: str, progress: Progress = lambda _: None) -> Path:
    """The `vmlinuz` of a Debian kernel such as `6.1-cloud`, `6.12.95-rt` or `newest-generic`.

    `modules/` and `package.deb` lie beside it, with the other packages of a split kernel.
    A name is looked up once: it means the same kernel for as long as the cache keeps it.
    """
    version, flavour = kernels.split_name(name)
    if version == kernels.NEWEST:
        link = cache_dir("kernels") / name
        with locked(link.with_name(f".{name}.lock")):
            if not link.is_symlink():
                link.symlink_to(f"{kernels.newest_series(flavour)}-{flavour}")
        return fetch_kernel(link.readlink().name, progress)

    def fill(folder: Path) -> None:
        kernel, root = _download(kernels.candidates(version, flavour), folder, progress)
        images = (*root.glob("boot/vmlinuz-*"), *root.glob("**/lib/modules/*/vmlinuz*"))
        if not (image := next((path for path in images if not path.is_symlink()), None)):
            cause = f"{kernel.packages[0]} holds no kernel image"
            raise RimmError(cause, kernels.CURE, ErrorKind.NOT_FOUND)
        image.rename(folder / "vmlinuz")
        if kernel.has_modules:
            next(root.glob("**/lib/modules/*")).rename(folder / "modules")
        else:
            progress(f"Debian's suites have the image of {kernel.version}, but not its modules")
        shutil.rmtree(root)

    return fetch_once("kernels", name, fill) / "vmlinuz"


def _download(
    candidates: Iterable[kernels.Kernel], folder: Path, progress: Progress
) -> tuple[kernels.Kernel, Path]:
    """The first that can be had, unpacked. A suite's lists may outlive its packages."""
    failures = []
    for kernel in candidates:
        apt = Apt(kernels.CURE, kernel.suite)
        try:
            for package, keep_as in zip(kernel.packages, _KEPT_AS, strict=False):
                progress(f"Fetching {package}")
                root = apt.unpack(package, folder, keep_as)
            return kernel, root
        except RimmError as error:
            if error.kind != ErrorKind.UNREACHABLE:
                raise
            progress(f"{package} cannot be downloaded, so another release is looked for")
            failures.append(error)
            shutil.rmtree(folder)
            folder.mkdir()
    raise failures[0]


def fetch_edk2(suite: str = "", progress: Progress = lambda _: None) -> Path:
    """The EDK2 source tree of this machine's suite, or of `suite`, with Debian's patches."""

    def fill(folder: Path) -> None:
        apt = Apt("Give an EDK2 source tree with --edk2 DIR.", suite, "deb-src")
        progress("Fetching the EDK2 source")
        # The tarballs are all that is needed, and some mirrors do not serve the .dsc.
        for part in ("--tar-only", "--diff-only"):
            apt.run("apt-get", "source", "--download-only", part, "edk2", cwd=folder)
        tarballs = sorted(folder.glob("*.tar.*"))
        for tarball in tarballs:
            strip = "0" if ".debian." in tarball.name else "1"
            run_tool(["tar", "xf", tarball, "--strip-components", strip], folder)
            tarball.unlink()
        patches = folder / "debian" / "patches"
        for line in (patches / "series").read_text().splitlines():
            if patch := line.partition("#")[0].split():
                run_tool(["patch", "-p1", "-s", "--binary", "-i", patches / patch[0]], folder)

    return fetch_once("edk2", suite or "system", fill)

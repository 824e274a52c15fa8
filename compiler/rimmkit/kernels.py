"""From what stands after each `--kernel` to kernels.

An image is a path, or the name of a Debian kernel such as `6.1-cloud`, which is fetched. A package
that holds only modules joins the kernel that they were built for.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rimm_dsl.errors import RimmError
from rimmkit.basics import (
    SILENT,
    Kernel,
    Kernels,
    Listener,
    Machine,
    Paths,
    StrPath,
    path_of,
    paths_of,
)


def _fetched(image: StrPath, listener: Listener) -> Path:
    if (path := Path(image)).exists():
        return path
    from rimm_compiler.fetch import kernels, sources  # Most kernels are files.

    return (
        sources.fetch_kernel(str(path), listener.progress) if kernels.is_name(str(path)) else path
    )


def find_kernels(
    images: Paths,
    *,
    symbols: Paths = None,
    modules: Paths = None,
    types: Paths = None,
    listener: Listener = SILENT,
) -> list[Kernel]:
    """Each kernel among `images`, with the `symbols`, `modules` and `types` in its position."""
    paths = [_fetched(image, listener) for image in paths_of(images)]
    if len(paths) > 1:
        from rimm_compiler.loading import separate_kernels  # Slow to import.

        paths = separate_kernels(paths)
    extras = {"symbols": paths_of(symbols), "modules": paths_of(modules), "types": paths_of(types)}
    for name, given in extras.items():
        if given and len(given) != len(paths):
            cause = f"there are {len(paths)} --kernel and {len(given)} --{name} options"
            raise RimmError(cause, f"Give one --{name} for each kernel, in the same order.")
    return [
        Kernel(path, **{name: given[n] for name, given in extras.items() if given})
        for n, path in enumerate(paths)
    ]


def find_kernel(
    images: Paths,
    *,
    symbols: StrPath | None = None,
    modules: StrPath | None = None,
    types: StrPath | None = None,
    listener: Listener = SILENT,
) -> Kernel:
    """The one kernel that `images` make up."""
    paths = [_fetched(image, listener) for image in paths_of(images)]
    if len(paths) != 1:
        from rimm_compiler.loading import one_kernel

        paths = [one_kernel(paths)]
    return Kernel(paths[0], symbols, modules, types)


def kernels_of(kernels: Kernels, listener: Listener = SILENT) -> list[Kernel]:
    """What a call was given, where a bare path stands for a `Kernel` with nothing else."""
    listed: Iterable[Kernel | StrPath] = (
        [kernels] if isinstance(kernels, Kernel | str | Path) else list(kernels or ())
    )
    if not any(isinstance(kernel, Kernel) for kernel in listed):
        return find_kernels([x for x in listed if not isinstance(x, Kernel)], listener=listener)
    whole = (kernel if isinstance(kernel, Kernel) else Kernel(kernel) for kernel in listed)
    return [replace(kernel, image=_fetched(kernel.image, listener)) for kernel in whole]


def machine_of(kernel: Kernel) -> Machine:
    """The lab's usual machine, booting this kernel."""
    return Machine(Path(kernel.image), path_of(kernel.modules))

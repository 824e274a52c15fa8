"""The Inspector's source files, as both platforms compile them."""

import hashlib
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from jinja2 import Environment

from rimm_compiler.paths import drop_stale, shipped
from rimm_compiler.plugins import Catalog
from rimm_compiler.templates import package_templates
from rimm_firmware import wire
from rimm_firmware.plugins.generate import catalog_files
from rimm_firmware.policy import Policy

Files = dict[str, bytes]
"""Contents by relative path."""

# Physical address 0 is RAM, and SMM maps it at the null pointer.
C_FLAGS = (
    "-std=gnu11",
    "-ffreestanding",
    "-fno-strict-aliasing",
    "-fno-delete-null-pointer-checks",
)

_UNUSED_FOR_S = 14 * 24 * 3600


@cache
def _templates() -> Environment:
    return package_templates("rimm_firmware", lstrip_blocks=False)


def render(name: str, **context: object) -> bytes:
    return _templates().get_template(f"{name}.j2").render(context).encode()


def read_folder(folder: str, into: str) -> Files:
    """The files under a folder of `inspector-core`."""
    root = shipped("inspector-core") / folder
    found = (path for path in sorted(root.rglob("[!.]*")) if path.is_file())
    return {Path(into, path.relative_to(root)).as_posix(): path.read_bytes() for path in found}


def wire_header() -> bytes:
    return render(
        "rimm_wire.h",
        constants=wire.CONSTANTS,
        labels=wire.LABELS,
        enums=wire.ENUMS,
        layouts=wire.LAYOUTS,
    )


def portable_sources(catalog: Catalog, policy: Policy, root_key: bytes = b"\0") -> Files:
    """The folders `Include`, `Core` and `Plugins`: all but the platform."""
    files = read_folder("include", "Include") | read_folder("core", "Core")
    files["Include/rimm_wire.h"] = wire_header()
    files["Core/rimm_policy.c"] = render("rimm_policy.c", policy=policy, root_key=root_key)
    files |= {f"Plugins/{name}": text.encode() for name, text in catalog_files(catalog).items()}
    return files


def fingerprint(files: Files, settings: Iterable[object] = ()) -> str:
    digest = hashlib.sha256(repr([str(setting) for setting in settings]).encode())
    for name, content in sorted(files.items()):
        digest.update(f"{name} {len(content)}\n".encode() + content)
    return digest.hexdigest()[:24]


def write_changed(folder: Path, files: Files) -> None:
    """Write the files that differ, so that the others keep their times."""
    for name, content in files.items():
        path = folder / name
        if not path.is_file() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def reuse(product: Path) -> bool:
    """Whether a cached product exists. If so, it now counts as recently used."""
    if product.exists() and product.stat().st_mtime < time.time() - _UNUSED_FOR_S / 2:
        product.touch()
    return product.exists()


def drop_unused(folder: Path) -> None:
    """Delete the products in a cache folder that no build has asked for lately."""
    drop_stale(folder.glob("[!.]*"), _UNUSED_FOR_S)

"""Builds the Inspector. Each call returns the path of what it made.

`key` is the operator's public root key, and the default is the user's own.
"""

from collections.abc import Sequence
from pathlib import Path

from rimm_compiler.paths import require_replaceable, write_atomically
from rimm_firmware import build_firmware, build_hosted
from rimm_firmware.agent import build_agent
from rimm_firmware.ovmf import SmiSource, Variant
from rimm_firmware.package import write_package
from rimm_lab.rimmd import root_public_key
from rimmkit.basics import SILENT, Listener, Paths, StrPath, path_of
from rimmkit.locked import plugin_folders

_VOLUME_SIGNATURE_SIZE = 32  # every image starts with the same zero vector and GUID


def build(
    output: StrPath | None = None,
    *,
    plugins: Paths = None,
    edk2: StrPath | None = None,
    key: StrPath | None = None,
    policy: StrPath | None = None,
    in_band: bool = False,
    smi_source: SmiSource = Variant.smi_source,
    pcds: Sequence[str] = (),
    listener: Listener = SILENT,
) -> Path:
    """The lab's OVMF image with the Inspector: in the cache, or copied to `output`."""
    folders, root = plugin_folders(plugins), Path(key or root_public_key())
    image = build_firmware(
        root,
        folders,
        path_of(edk2),
        listener.progress,
        path_of(policy),
        in_band,
        Variant(smi_source, pcds),
    )
    if not output:
        return image
    content = image.read_bytes()
    require_replaceable(Path(output), content[:_VOLUME_SIGNATURE_SIZE], "a flash image")
    write_atomically(Path(output), content)
    return Path(output)


def package(
    output: StrPath = ".",
    *,
    plugins: Paths = None,
    key: StrPath | None = None,
    policy: StrPath | None = None,
    in_band: bool = False,
) -> Path:
    """RimmPkg, a self-contained EDK2 package for another board, in the folder `output`."""
    folders, root = plugin_folders(plugins), Path(key or root_public_key())
    return write_package(Path(output), root, folders, path_of(policy), in_band)


def hosted(output: StrPath | None = None, *, plugins: Paths = None, sanitize: bool = False) -> Path:
    """The hosted Inspector, which measures snapshots."""
    return _copied(build_hosted(plugin_folders(plugins), sanitize), output)


def agent(output: StrPath | None = None) -> Path:
    """The static agent that an in-band node runs."""
    return _copied(build_agent(), output)


def _copied(program: Path, output: StrPath | None) -> Path:
    if not output:
        return program
    require_replaceable(Path(output), b"\x7fELF", "a program")
    write_atomically(Path(output), program.read_bytes(), mode=0o755)
    return Path(output)

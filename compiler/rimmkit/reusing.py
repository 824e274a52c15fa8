"""Gives a scan the Bundle and the hosted Inspector of an earlier one, if no input has changed.

Importing the compiler takes longer than measuring a snapshot, so only a change imports it.
"""

import gc
import hashlib
import json
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rimm_compiler import inputs
from rimm_compiler.paths import (
    cache_dir,
    drop_stale,
    keys_dir,
    shipped,
    state_dir,
    write_atomically,
)
from rimmkit.basics import KernelLike, Listener, Settings, StrPath
from rimmkit.kernels import kernels_of
from rimmkit.site_file import read_site, site_path

if TYPE_CHECKING:
    from rimmkit.compiling import Packs

_PACKAGES = ("rimm_dsl", "rimm_compiler", "rimm_firmware", "rimm_registry", "rimmkit")
_KEEP_S = 7 * 86_400


def reused_bundle(
    packs: "Packs",
    kernel: KernelLike | None,
    plugins: Sequence[Path],
    settings: Settings,
    listener: Listener,
    site: StrPath | None,
) -> Path:
    """`bundle_for`. A compilation that has something to say is done, and says it, every time."""
    listed = list(packs) if isinstance(packs, Iterable) and not isinstance(packs, str) else [packs]
    paths = [pack for pack in listed if isinstance(pack, str | Path)]
    is_plain = len(paths) == len(listed) and not plugins  # A compile step may read anything.
    hearing = replace(
        listener, note=_unrepeatable(listener.note), diagnostic=_unrepeatable(listener.diagnostic)
    )

    def make() -> Path:
        from rimmkit.compiling import bundle_for

        inputs.note(*paths, *filter(None, [site_path(site)]))
        bundle = bundle_for(listed, kernel, plugins, settings, hearing, site)
        gc.collect()  # The compiler has left a kernel in memory, and this process now only waits.
        return bundle

    if not is_plain:
        return make()
    # The site file is read every time, because its entries expire.
    given = (paths, kernels_of(kernel, listener), settings, read_site(site))
    return _reused(("bundle", given, Path.cwd(), keys_dir(), state_dir()), make)


def reused_hosted(plugins: Sequence[Path]) -> Path:
    """`build_hosted`."""

    def make() -> Path:
        from rimm_firmware import build_hosted

        inputs.note_tree(shipped("inspector-core"))
        return build_hosted(plugins)

    tools = [os.environ.get(name) for name in ("PATH", "RIMM_COVERAGE")]
    return make() if plugins else _reused(("hosted", tools), make)


def _unrepeatable(callback: Callable[[Any], None]) -> Callable[[Any], None]:
    def hear(message: object) -> None:
        inputs.note_unknown()
        callback(message)

    return hear


def _reused(question: object, make: Callable[[], Path]) -> Path:
    """The file that `make` gave when it was last asked `question`, or else what it gives now."""
    name = hashlib.sha256(ascii((question, __file__, sys.version)).encode()).hexdigest()
    record = cache_dir("inputs") / f"{name[:32]}.json"
    if product := _standing(record):
        return product
    with inputs.recording() as found:
        code = (Path(str(spec.origin)).parent for spec in map(find_spec, _PACKAGES) if spec)
        inputs.note_tree(*code, shipped("inspector-plugins"))
        product = make()
    if found.are_known:
        with suppress(OSError):  # A full disk must not cost the scan.
            entry = {"product": str(product), "crc": _crc(product), "stamps": found.stamps}
            write_atomically(record, json.dumps(entry).encode(), 0o600)
            drop_stale(record.parent.iterdir(), _KEEP_S)
    return product


def _standing(record: Path) -> Path | None:
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        entry = json.loads(record.read_bytes())
        product = Path(entry["product"])
        stand = all(inputs.stamp(path) == text for path, text in entry["stamps"].items())
        if stand and _crc(product) == entry["crc"]:
            if product.is_relative_to(cache_dir()):
                os.utime(product)  # The cache drops what nothing has touched lately.
            return product
    return None


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc

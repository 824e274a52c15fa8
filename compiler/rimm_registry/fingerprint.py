"""Finds the root that a user names: a file, or the fingerprint of a registry's own root.json."""

import re
from pathlib import Path

from tuf.api.exceptions import DownloadError

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.roots import Anchor
from rimm_registry.transport import Transport

_MAX_ROOT_BYTES = 512_000
_HOW = "Give the registry's root.json or its fingerprint, from a source that you trust."


def named_anchor(root: Path, url: str, known: Anchor | None, offline: bool) -> Anchor:
    """`url` is the registry's, and `known` is the root that the project already has for it."""
    wanted = str(root).lower()
    # A file that has a fingerprint for its name must not stand in for that root.
    if not re.fullmatch("[0-9a-f]{32}", wanted):
        if not root.exists():
            raise RimmError(f"there is no file {root}", _HOW, ErrorKind.NOT_FOUND)
        return Anchor.parse(root.read_bytes(), str(root))
    if known and known.id == wanted:
        return known
    anchor = _fetch(f"{url}/root.json", offline)
    if anchor.id != wanted:
        raise RimmError(
            f"the root of {url} has the fingerprint {anchor.id}, and not {wanted}",
            "Check the address and the fingerprint with the registry's operator.",
            ErrorKind.UNTRUSTED,
        )
    return anchor


def _fetch(url: str, offline: bool) -> Anchor:
    if offline:
        raise RimmError(f"--offline cannot fetch {url}", "Give --root FILE.", ErrorKind.UNREACHABLE)
    try:
        return Anchor.parse(Transport().download_bytes(url, _MAX_ROOT_BYTES), url)
    except DownloadError as error:
        cure = "Check the address, or give --root FILE."
        raise RimmError(f"cannot get {url}: {error}", cure, ErrorKind.UNREACHABLE) from None

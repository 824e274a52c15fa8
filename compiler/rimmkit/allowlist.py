"""Builds and reads the signed lists of approved files."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec

from rimm_compiler.allowlist.collect import imported_entries, tree_entries
from rimm_compiler.allowlist.model import Entry
from rimm_compiler.allowlist.signed import KEY_KIND, read_allowlist, write_allowlist
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.keys import own_key, read_private
from rimmkit.basics import SILENT, Listener, Paths, StrPath, path_of, paths_of


def signing_key(path: StrPath | None = None) -> ec.EllipticCurvePrivateKey:
    """The key at `path`, or else the user's own, which is made on first use."""
    path = Path(path or own_key("allowlist"))
    key = read_private(path)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise RimmError(f"{path} is the wrong kind of key", KEY_KIND, ErrorKind.UNSUPPORTED)
    return key


def build(
    output: StrPath,
    trees: Paths = None,
    *,
    sha256sum: Paths = None,
    all_pages: bool = False,
    key: StrPath | None = None,
    listener: Listener = SILENT,
) -> list[Entry]:
    """Hash the files under `trees`, add those that `sha256sum` files list, and sign the whole."""
    signer = signing_key(key)
    entries = {entry for path in paths_of(sha256sum) for entry in imported_entries(path)}
    for tree in paths_of(trees):
        listener.progress(f"Hashing {tree}")
        entries.update(tree_entries(tree, all_pages))
    write_allowlist(Path(output), entries, signer)
    return sorted(entries)


def read(file: StrPath, *, key: StrPath | None = None) -> list[Entry]:
    """A list's entries, once its signature has been verified with the public `key`."""
    return read_allowlist(Path(file), path_of(key))

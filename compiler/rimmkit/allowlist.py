"""Builds, reads and exports the signed lists of approved files."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec, rsa

from rimm_compiler.allowlist import ima
from rimm_compiler.allowlist.collect import imported_entries, tree_entries
from rimm_compiler.allowlist.ima import ImaExport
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


def export(
    file: StrPath,
    output: StrPath,
    *,
    key: StrPath | None = None,
    ima_key: StrPath | None = None,
    certificate: StrPath | None = None,
    listener: Listener = SILENT,
) -> ImaExport:
    """Write the folder with which a kernel's IMA refuses programs that are not on the list.

    `key` verifies the list. `ima_key` signs its files, and is by default the user's own, which is
    made on first use. Without its `certificate`, one is made that signs itself.
    """
    entries = read(file, key=key)
    path = Path(ima_key or own_key("ima", ima.new_key))
    signer = read_private(path)
    if not isinstance(signer, rsa.RSAPrivateKey) or signer.key_size < ima.MIN_KEY_BITS:
        raise RimmError(f"{path} is the wrong kind of key", ima.KEY_KIND, ErrorKind.UNSUPPORTED)
    given = path_of(certificate)
    vouching = ima.read_certificate(given, signer) if given else ima.self_signed(signer)
    listener.progress(f"Signing {len(entries)} files")
    return ima.export(entries, signer, vouching, Path(output))

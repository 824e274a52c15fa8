"""What an author does to share packs and Bundles.

`keys` are private keys, or folders of them, besides the user's own. With `submit`, a signed
submission is left in the registry's folder for review, and nothing is published yet.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from rimm_compiler.paths import require_replaceable, write_atomically
from rimm_compiler.plugins.loader import require_complete
from rimm_registry import archive, signing
from rimm_registry import publish as releasing
from rimm_registry.contents import Contents, read_contents
from rimm_registry.keys import own_key
from rimm_registry.models import Release
from rimm_registry.publish import Destination
from rimmkit.basics import SILENT, Kernels, Listener, Paths, StrPath, paths_of
from rimmkit.locked import installed_plugin
from rimmkit.workbench import workbench


@dataclass(frozen=True)
class Archive:
    path: Path
    sha256: str
    content: str
    """The digest of the files, which does not depend on how they were compressed."""
    files: list[str]

    def to_json(self) -> dict[str, object]:
        digests = {"sha256": self.sha256, "content": self.content}
        return {"archive": str(self.path), **digests, "files": self.files}


@dataclass(frozen=True)
class Published:
    name: str
    publisher: str
    submitted: bool
    release: Release

    def to_json(self) -> dict[str, object]:
        facts = {"name": self.name, "publisher": self.publisher, "submitted": self.submitted}
        return facts | self.release.model_dump()


@dataclass(frozen=True)
class Signed:
    signature: Path
    public_key: Path | None
    """The key's public half, if it lies beside the key."""


def _contents(source: StrPath) -> Contents:
    installed = None if Path(source).exists() else installed_plugin(str(source))
    contents = read_contents(installed or source)
    if contents.plugin and contents.folder.is_dir():
        require_complete(contents.plugin)
    return contents


def pack(source: StrPath = ".", output: StrPath | None = None) -> Archive:
    """Write a reproducible archive of a pack or plugin."""
    contents = _contents(source)
    path = Path(output or f"{contents.name}-{contents.summary.version}{archive.SUFFIX}")
    data = archive.build(contents.files)
    require_replaceable(path, archive.MAGIC, "an archive")
    write_atomically(path, data)
    digest = hashlib.sha256(data).hexdigest()
    return Archive(path, digest, archive.content_digest(contents.files), list(contents.files))


def publish(
    source: StrPath,
    registry: StrPath,
    *,
    submit: bool = False,
    keys: Paths = None,
    kernels: Kernels = None,
    allow_run: bool = False,
    plugins: Paths = None,
    listener: Listener = SILENT,
) -> Published:
    """Sign a pack and add it to a registry, once its tests have passed on each of `kernels`."""
    contents, to = _contents(source), Destination(Path(registry), paths_of(keys), submit)
    bench = workbench(kernels, plugins, listener, allow_run)
    publisher, release = releasing.publish(to, contents, bench, listener.note)
    return Published(contents.name, publisher, submit, release)


def yank(
    name: str,
    version: str,
    registry: StrPath,
    *,
    reason: str | None,
    submit: bool = False,
    keys: Paths = None,
) -> None:
    """Stop a release from being chosen. A reason of None offers it again."""
    releasing.yank(Destination(Path(registry), paths_of(keys), submit), name, version, reason)


def deprecate(
    name: str, registry: StrPath, *, reason: str | None, submit: bool = False, keys: Paths = None
) -> None:
    """Mark a pack as one to move away from. A reason of None takes the mark away."""
    releasing.deprecate(Destination(Path(registry), paths_of(keys), submit), name, reason)


def sign(bundle: StrPath, *, key: StrPath | None = None) -> Signed:
    """Write a Bundle's signature beside it. The user's own key is made on first use."""
    private = Path(key or own_key("bundle"))
    signature, public = signing.sign_bundle(Path(bundle), private), private.with_suffix(".pub")
    return Signed(signature, public if public.exists() else None)


def is_signed(bundle: StrPath, public_key: StrPath) -> bool:
    """Whether the signature beside a Bundle verifies with this key."""
    return signing.is_signed_by(Path(bundle), Path(public_key))

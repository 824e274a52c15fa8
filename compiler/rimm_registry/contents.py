"""The files of a pack or a plugin, together with what their manifest says."""

import tempfile
import unicodedata
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.version import Version

from rimm_compiler.pack import MANIFEST, Pack, PackManifest, shipped_pack_names
from rimm_compiler.pack.files import no_source_in
from rimm_compiler.pack.sources import find_sources, is_source
from rimm_compiler.paths import shipped
from rimm_compiler.plugins import Plugin
from rimm_compiler.plugins.loader import MANIFEST as PLUGIN_MANIFEST
from rimm_compiler.plugins.loader import read_plugin
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry import archive
from rimm_registry.archive import Files
from rimm_registry.models import History, Kind, Release, Summary, check_name, reading

_COMPILE_STEP = " Its compile step is code that runs as you, in each command that you name it to."


@dataclass(frozen=True)
class Contents:
    name: str
    summary: Summary
    files: Files
    folder: Path
    """Where messages say that the files are. It need not exist."""
    plugin: Plugin | None = None

    @property
    def kind(self) -> Kind:
        return "plugin" if self.plugin else "pack"

    def pack(self) -> Pack:
        return Pack.from_files(self.folder, self.files)

    def disclosure(self) -> str:
        """What a plugin declares, for whoever is about to trust it."""
        assert self.plugin
        declared = self.plugin.manifest.plugin
        return (
            f"The plugin {self.plugin.identity} {declared.version} "
            f"reads: {', '.join(declared.reads) or 'nothing'}; "
            f"reveals: {', '.join(declared.reveals) or 'only digests'}."
            + (_COMPILE_STEP if self.plugin.compile_step else "")
        )


def _pack_manifest(content: bytes, folder: Path) -> PackManifest:
    pack = Pack.from_files(folder, {MANIFEST: content})
    if pack.manifest is None:
        raise RimmError(
            "\n".join([f"{folder / MANIFEST} is not valid", *map(str, pack.diagnostics)])
        )
    return pack.manifest


def _plugin(content: bytes, folder: Path) -> Plugin:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, PLUGIN_MANIFEST).write_bytes(content)
        try:
            return Plugin(folder, read_plugin(Path(scratch)).manifest)
        except RimmError as error:
            raise RimmError(
                error.cause.replace(scratch, str(folder)), error.cure, error.kind
            ) from None


def identify(files: Files, folder: Path) -> Contents:
    with reading(f"the manifest in {folder}", "Correct it."):
        if PLUGIN_MANIFEST in files:
            plugin = _plugin(files[PLUGIN_MANIFEST], folder)
            declared = plugin.manifest.plugin
            name = check_name(f"{declared.namespace}-{declared.name}".replace("_", "-"), "plugin")
            summary = Summary(
                version=declared.version, description=declared.summary, license=declared.license
            )
            return Contents(name, summary, files, folder, plugin)
        if MANIFEST not in files:
            raise RimmError(
                f"{folder} has no {MANIFEST} or {PLUGIN_MANIFEST}",
                "See `rimm new`.",
                ErrorKind.NOT_FOUND,
            )
        manifest = _pack_manifest(files[MANIFEST], folder)
        facts = manifest.pack.model_dump() | {"version": str(Version(manifest.pack.version))}
        summary = Summary(**facts, dependencies=manifest.dependencies)
        return Contents(manifest.pack.name, summary, files, folder)


def read_contents(source: str | Path) -> Contents:
    """From a folder, an archive, or the name of a shipped pack."""
    path = Path(source)
    if path.is_file() and path.suffix == archive.SUFFIX:
        return identify(archive.read_file(path), path)
    if not any((path / name).is_file() for name in (MANIFEST, PLUGIN_MANIFEST)):
        if source not in shipped_pack_names():
            raise RimmError(
                f"{source} is not a folder with a {MANIFEST} or {PLUGIN_MANIFEST}",
                "What is shared needs a name and a version. `rimm new DIR` makes such a folder.",
                ErrorKind.NOT_FOUND,
            )
        path = shipped("examples/packs") / source
    files = archive.read_folder(path)
    if PLUGIN_MANIFEST in files:
        return identify(files, path)
    # As for the compiler, a folder with a manifest of its own is no part of this pack.
    theirs = (f"/{MANIFEST}", "/root.json")
    others = {PurePosixPath(name).parent for name in files if name.endswith(theirs)}
    files = {n: c for n, c in files.items() if others.isdisjoint(PurePosixPath(n).parents)}
    _require_every_source(path, files)
    contents = identify(files, path)
    contents.pack().require_content()
    return contents


def _require_every_source(folder: Path, files: Files) -> None:
    """What is shared must have all the Checks that its author's own scans have."""
    for path in find_sources(folder).complete():
        if unicodedata.normalize("NFC", path.relative_to(folder).as_posix()) not in files:
            raise RimmError(
                f"{path} is part of the pack, but lies in a folder that is never shared",
                "Move it, or start the folder's name with a dot to leave it out of the pack.",
            )
    if not any(map(is_source, files)):
        raise no_source_in(folder)


def open_release(history: History, release: Release, data: bytes) -> Contents:
    """An archive from a registry, if it is just what the signed list of releases says it is."""
    what = f"the archive of {history.name} {release.version}"
    files = archive.unpack(data, what)
    contents = identify(files, Path(f"{history.name}@{release.version}"))
    listed = release.model_dump(include=set(Summary.model_fields))
    if (contents.name, contents.kind, contents.summary.model_dump()) != (
        history.name,
        history.kind,
        listed,
    ):
        raise RimmError(
            f"the manifest in {what} disagrees with the registry's list of releases",
            "Do not use it. Its publisher should release it again with `rimm publish`.",
            ErrorKind.UNTRUSTED,
        )
    if archive.content_digest(files) != release.content:
        raise RimmError(
            f"the files in {what} do not match their signed digest",
            "Do not use it.",
            ErrorKind.UNTRUSTED,
        )
    return contents


def shipped_version(name: str) -> str | None:
    if name not in shipped_pack_names():
        return None
    folder = shipped("examples/packs") / name
    return _pack_manifest((folder / MANIFEST).read_bytes(), folder).pack.version

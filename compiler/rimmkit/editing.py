"""Help with the text of packs: the formatter and the language server."""

from dataclasses import dataclass, field
from pathlib import Path

from rimm_compiler.api import find_pack
from rimm_compiler.pack.reformat import Reformatted, files_to_format, reformat
from rimm_dsl.diagnostics import CompileError, Diagnostic
from rimm_dsl.errors import ErrorKind, RimmError
from rimmkit.basics import KernelLike, Paths, path_of, paths_of
from rimmkit.kernels import kernels_of
from rimmkit.locked import plugin_folder, plugin_folders, resolver


@dataclass(frozen=True)
class Formatted:
    changed: list[Reformatted] = field(default_factory=list)
    """The files that were not in the standard layout."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """Why some files could not be parsed. Those stay as they are."""

    def to_json(self) -> dict[str, object]:
        return {
            "changed": [str(file.path) for file in self.changed],
            "diagnostics": [diagnostic.to_json() for diagnostic in self.diagnostics],
        }


def _place(pack: Path, writing: bool) -> Path:
    if pack.exists():
        return pack
    found = find_pack(str(pack), resolver())
    if writing:
        cause = f"`{pack}` is an installed pack, which is not rewritten"
        raise RimmError(cause, "Give a path.", ErrorKind.DENIED)
    return found.path


def fmt(packs: Paths, *, check: bool = False) -> Formatted:
    """Lay out `.rimm` files in the standard way. With `check`, no file is written."""
    result = Formatted()
    places = [_place(pack, not check) for pack in paths_of(packs)]
    for path in [path for place in places for path in files_to_format(place)]:
        try:
            file = reformat(path)
        except CompileError as error:
            result.diagnostics.extend(error.diagnostics)
            continue
        if file.changed:
            result.changed.append(file)
            if not check:
                file.save()
    return result


def serve_editor(kernel: KernelLike | None = None, plugins: Paths = None) -> None:
    """Speak the Language Server Protocol on standard input and output, until the editor leaves."""
    from rimm_compiler.lsp.server import Settings, make_server  # Slow to import.

    settings = Settings(plugins=plugin_folders(plugins))
    for given in kernels_of(kernel):
        settings.kernel, settings.symbols = Path(given.image), path_of(given.symbols)
        settings.modules, settings.types = path_of(given.modules), path_of(given.types)
    make_server(settings, lambda file: resolver([file.parent]), plugin_folder).start_io()

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli import options
from rimm_cli.compiling import print_diagnostics, resolver
from rimm_cli.output import print_json, say
from rimm_compiler.api import find_pack
from rimm_compiler.pack.reformat import Reformatted, files_to_format, reformat
from rimm_dsl.diagnostics import CompileError, Diagnostic
from rimm_dsl.errors import RimmError

app = typer.Typer()


def _folder(pack: str, writing: bool) -> Path:
    if Path(pack).exists():
        return Path(pack)
    found = find_pack(pack, resolver())
    if writing:
        raise RimmError(f"`{pack}` is an installed pack, which is not rewritten", "Give a path.")
    return found.path


@app.command()
def fmt(
    packs: options.Packs,
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing; show a diff and exit 1 if one is due.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Lay out .rimm files in the one standard way. Comments are kept."""
    changed: list[Reformatted] = []
    diagnostics: list[Diagnostic] = []
    for path in [path for pack in packs for path in files_to_format(_folder(pack, not check))]:
        try:
            result = reformat(path)
        except CompileError as error:
            diagnostics += error.diagnostics
            continue
        if result.changed:
            changed.append(result)
            if not check:
                result.save()
    if as_json:
        faults = [diagnostic.to_json() for diagnostic in diagnostics]
        print_json({"changed": [str(result.path) for result in changed], "diagnostics": faults})
    else:
        print_diagnostics(diagnostics)
        for result in changed:
            say(*(result.diff() if check else [f"formatted {result.path}"]))
    raise typer.Exit(int(bool(diagnostics or (check and changed))))

"""Finds the verb, runs it, and turns failures into a message and exit status 2."""

import importlib
import os
import signal
import sys
import traceback
from typing import Annotated, Any

import typer
import typer.main

from rimm_cli import streams
from rimm_cli.help import Group
from rimm_cli.options import Invocation
from rimm_cli.output import fail
from rimm_dsl.errors import ErrorKind, RimmError

VERBS = {
    "Write packs": "new check fmt test compile inspect target schema lsp",
    "Measure a node": "scan eval explain approve site baseline verify allowlist doctor",
    "Use the lab": "lab drill bench impact sim",
    "Monitor a fleet": "status alerts node kernels hcm keys sign",
    "Use shared packs": "search info add install list outdated diff update audit remove",
    "Share packs": "pack publish yank deprecate registry",
    "Build firmware": "firmware plugin",
}
"""The files of `verbs/`, under the headings of `rimm --help`."""


class Verbs(Group):
    """Imports a verb's file only when that verb is asked for."""

    def sections(self, ctx: Any) -> dict[str, list[str]]:
        return {heading: names.split() for heading, names in VERBS.items()}

    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(" ".join(VERBS.values()).split())

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        names = self.list_commands(ctx)
        # A mistyped name is compared with all of them, for a suggestion.
        for name in {cmd_name} & set(names) or names:
            if name not in self.commands:
                verb = typer.main.get_command(importlib.import_module(f"rimm_cli.verbs.{name}").app)
                self.add_command(verb, name)
        return self.commands.get(cmd_name)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version  # Slow to import.

        print(f"rimm {version('rimmkit')}")
        raise typer.Exit


app = typer.Typer(
    cls=Verbs, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


@app.callback()
def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Write kernel-integrity checks, and measure them from System Management Mode (SMM).

    The exit status is 0 if all is well, 1 for a finding, and 2 if the job could not be done.

    Example: rimm scan linux-core --kernel vmlinuz --node node
    """


def _explained(error: Exception) -> RimmError:
    match error:
        case RimmError():
            return error
        case MemoryError():
            cure = "Free some, or raise the process's limit."
            return RimmError("there is not enough memory for this input", cure, ErrorKind.LIMIT)
        case OSError():
            place = f"{error.filename}: " if error.filename else ""
            cure = "Check the path, its permissions and free space."
            return RimmError(f"{place}{error.strerror or error}", cure, _kind_of(error))
    traceback.print_exc()
    cure = "Please report it, with the lines above."
    return RimmError(f"rimm has a bug: {error!r}", cure, ErrorKind.INTERNAL)


def _kind_of(error: OSError) -> ErrorKind:
    kinds = {
        FileNotFoundError: ErrorKind.NOT_FOUND,
        FileExistsError: ErrorKind.EXISTS,
        PermissionError: ErrorKind.DENIED,
    }
    return kinds.get(type(error), ErrorKind.IO)


def main() -> None:
    # A termination unwinds like Ctrl-C, so that every `finally` stops what it started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # numpy would start a thread for each core, and we do no linear algebra.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    invocation = Invocation()
    try:
        streams.guard()
        try:
            app(prog_name="rimm", obj=invocation)
        finally:
            if not sys.stdout.closed:  # as the language server leaves it
                sys.stdout.flush()
    except Exception as error:  # Python's own status for one is 1, which would read as a finding.
        fail(_explained(error), invocation.as_json)

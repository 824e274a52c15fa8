"""Finds the verb, runs it, and turns failures into a message and exit status 2."""

import importlib
import os
import pkgutil
import signal
import sys
import traceback
from importlib.metadata import version
from typing import Annotated

import typer

from rimm_cli import streams, verbs
from rimm_cli.output import fail
from rimm_dsl.errors import RimmError


def _show_version(asked: bool) -> None:
    if asked:
        print(f"rimm {version('rimmkit')}")
        raise typer.Exit


def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Write kernel-integrity checks, and measure them from System Management Mode."""


def build_app(only: str = "") -> typer.Typer:
    """The command with all its verbs, or with `only` alone, which starts faster."""
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    names = [module.name for module in pkgutil.iter_modules(verbs.__path__)]
    for name in [only] if only in names else names:
        verb: typer.Typer = importlib.import_module(f"{verbs.__name__}.{name}").app
        if verb.registered_callback or verb.registered_groups or len(verb.registered_commands) > 1:
            callback = verb.registered_callback
            runs_bare = callback is not None and callback.invoke_without_command is True
            app.add_typer(verb, name=name, no_args_is_help=not runs_bare)
        else:
            verb.registered_commands[0].name = name
            app.add_typer(verb)
    return app


def _verb() -> str:
    """The first argument: of this command, or of the one that a shell wants completed."""
    words = sys.argv
    if "_RIMM_COMPLETE" in os.environ:
        words = (os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS", "")).split()
        words = words if len(words) > 2 else []  # the verb itself may be half typed
    return words[1] if len(words) > 1 else ""


def main() -> None:
    # A termination unwinds like Ctrl-C, so that every `finally` stops what it started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # numpy would start a thread for each core, and we do no linear algebra.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        streams.guard()
        try:
            build_app(_verb())(prog_name="rimm")
        finally:
            if not sys.stdout.closed:  # as the language server leaves it
                sys.stdout.flush()
    except RimmError as error:
        fail(error.cause, error.cure)
    except MemoryError:
        fail(
            "there is not enough memory for this input", "Free some, or raise the process's limit."
        )
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        fail(f"{place}{error.strerror or error}", "Check the path, its permissions and free space.")
    except Exception as error:
        # Python's own status for this is 1, which would read as a finding.
        traceback.print_exc()
        fail(f"rimm has a bug: {error!r}", "Please report it, with the lines above.")

"""`rimm doctor`."""

from typing import Annotated, Any

import typer
from rich.text import Text

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import Json, option
from rimm_cli.output import out, print_json, quoted
from rimm_cli.rimmd_verbs import borrows
from rimm_dsl.text import plain

app = Verb()

_STYLES = {"ok": "green", "warning": "bold yellow", "problem": "bold red"}


@app.command()
@borrows("hcm probe")
def doctor(
    node: Annotated[
        str | None,
        option("--node", "NODE", "Examine the node with this folder, or its HCM's HOST:PORT."),
    ] = None,
    kernel: options.Kernel = None,
    symbols: options.Symbols = None,
    modules: options.Modules = None,
    types: options.Types = None,
    as_json: Json = False,
    **given: Any,
) -> None:
    """Say what this machine lacks, what is wrong with a node, or what works for a kernel.

    With --kernel, it says which of the shipped Checks can be verified on that kernel, and why the
    others cannot. It exits 1 if it finds a problem.

    Example: rimm doctor --kernel vmlinuz
    """
    notes = rimmkit.doctor(node, kernel=options.kernel(kernel, symbols, modules, types), **given)
    if as_json:
        print_json({"notes": [note._asdict() for note in notes]})
    for note in () if as_json else notes:
        status = (f"{note.status:8}", _STYLES[note.status])
        cure = f"\n{'':8}{plain(note.cure)}" if note.cure else ""
        out.print(
            Text.assemble(status, quoted(f"{note.subject}: {note.detail}"), cure), soft_wrap=True
        )
    raise typer.Exit(int(any(note.status == "problem" for note in notes)))

"""`rimm drill`: make and undo inert changes in a lab node."""

from typing import Annotated

import typer

from rimm_cli.daemon import pass_on
from rimm_cli.lab import Folder
from rimm_cli.options import Json

app = typer.Typer(help="Make or undo an inert change in a lab node, to see a Check catch it.")

_KINDS = {
    "memory": "Change virtual memory. WHAT is an address, such as '@sys_call_table + 8*39'.",
    "physical": "Change physical memory. WHAT is an address.",
    "register": "Change a register of one CPU. WHAT is cr0, cr4, efer, idtr, gdtr, dr7 and so on.",
    "msr": "Change an MSR of one CPU. WHAT is its index.",
    "page": "Change the last-level page-table entry that maps the address WHAT.",
}


def _make(
    context: typer.Context,
    folder: Folder,
    what: Annotated[str, typer.Argument(metavar="WHAT", show_default=False)],
    clear: Annotated[str | None, typer.Option(metavar="BITS", help="Clear these bits.")] = None,
    set_: Annotated[str | None, typer.Option("--set", metavar="BITS", help="Set these.")] = None,
    xor: Annotated[str | None, typer.Option(metavar="BITS", help="Flip these.")] = None,
    value: Annotated[str | None, typer.Option(help="Replace every bit.")] = None,
    width: Annotated[int | None, typer.Option(min=1, max=8, help="Bytes of memory.")] = None,
    cpu: Annotated[int, typer.Option(min=0, max=0xFFFF, help="Whose register or MSR.")] = 0,
    as_json: Json = False,
) -> None:
    values = {"clear": clear, "set": set_, "xor": xor, "value": value, "width": width, "cpu": cpu}
    pass_on("drill make", context.command.name, folder, what, json=as_json, **values)


for _kind, _help in _KINDS.items():
    app.command(_kind, help=f"{_help} With no change given, it shows the value.")(_make)


@app.command("list")
def standing(folder: Folder, as_json: Json = False) -> None:
    """Show the drills that stand."""
    pass_on("drill list", folder, json=as_json)


@app.command()
def undo(
    folder: Folder,
    number: Annotated[int | None, typer.Argument(min=1, help="One drill; else all.")] = None,
    as_json: Json = False,
) -> None:
    """Put back what drills changed."""
    pass_on("drill undo", folder, *filter(None, [number]), json=as_json)

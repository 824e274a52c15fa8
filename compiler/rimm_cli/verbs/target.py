"""`rimm target`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json, Modules, Symbols, Types, argument, option
from rimm_cli.output import TERMINAL, err, notify, print_json, say
from rimm_cli.rimmd_verbs import borrows
from rimm_dsl.text import plain

app = Verb()


@app.command()
@borrows("eval", without=["bundle", "hosted"])
def target(
    kernel: Annotated[
        list[Path],
        option(
            "--kernel", "IMAGE", "The kernel, in any form that `rimm scan` takes, or Xen's map."
        ),
    ],
    names: Annotated[
        list[str] | None,
        argument("NAME", "A symbol, a pattern, an address, a type, a field, or MODULE::NAME."),
    ] = None,
    symbols: Symbols = None,
    modules: Modules = None,
    types: Types = None,
    as_json: Json = False,
    **source: Any,
) -> None:
    """Describe a kernel, or look up its symbols and struct layouts.

    A kernel loads at a random address. With --node or --snapshot, addresses are that machine's, and
    may lie in a module. Otherwise they are those at which the kernel was linked.

    Example: rimm target --kernel vmlinuz sys_call_table task_struct.comm
    """
    chosen = rimmkit.find_kernel(
        kernel, symbols=symbols, modules=modules, types=types, listener=TERMINAL
    )
    report = rimmkit.target(chosen, names or (), listener=TERMINAL, **source)
    if not source and any(symbol.at is not None for x in report.answers for symbol in x.symbols):
        notify("this takes no account of KASLR. For a running kernel, add --node or --snapshot")
    if as_json:
        print_json(report.to_json())
    elif not report.answers:
        say(*report.target.lines())
    else:
        for answer in report.answers:
            if answer.problem:
                err.print(plain(f"{answer.problem.cause}. {answer.problem.cure}"))
            else:
                say(*answer.lines())
    raise typer.Exit(int(any(answer.problem for answer in report.answers)))

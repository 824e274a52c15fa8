"""`rimm target`."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.options import Json
from rimm_cli.output import err, plain, print_json, say

app = typer.Typer()


@app.command()
def target(
    kernel: Annotated[Path, typer.Option(help="A bzImage, vmlinux or .deb, or Xen's ELF or map.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(help="Symbols, patterns, addresses, types, fields, or MODULE::NAME."),
    ] = None,
    symbols: Annotated[Path | None, typer.Option(help="A System.map or saved kallsyms.")] = None,
    modules: Annotated[Path | None, typer.Option(help="The folder of .ko files.")] = None,
    json: Json = False,
) -> None:
    """Describe a kernel, or look up its symbols and struct layouts."""
    from rimm_compiler.loading import load_target
    from rimm_compiler.target import lookup

    loaded = load_target(kernel, symbols, modules)
    answers = [lookup.look_up(loaded, name) for name in names or []]
    if json:
        print_json({"target": lookup.summary(loaded), "answers": answers})
    elif not answers:
        say(*lookup.summary_lines(lookup.summary(loaded)))
    else:
        for answer in answers:
            if problem := answer["problem"]:
                err.print(plain(f"{problem['cause']}. {problem['cure']}"))
            else:
                say(*lookup.answer_lines(answer))
    raise typer.Exit(1 if any(answer["problem"] for answer in answers) else 0)

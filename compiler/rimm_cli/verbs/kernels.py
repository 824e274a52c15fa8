"""`rimm kernels`."""

from pathlib import Path
from typing import Annotated

import typer

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json, argument
from rimm_cli.output import notify, print_columns, print_json, say

app = Verb()


@app.command()
def kernels(
    folder: Annotated[Path, argument("FOLDER", "A folder of images, packages or unpacked roots.")],
    as_json: Json = False,
) -> None:
    """List the kernels that the daemon would find in a folder. Exits 1 if a file is of no use.

    Example: rimm kernels /srv/kernels
    """
    listing = rimmkit.list_kernels(folder)
    if as_json:
        print_json(listing.to_json())
    else:
        rows = [(x.release, f"{x.modules:,}", str(x.file)) for x in listing.kernels]
        if rows:
            print_columns([("release", "modules", "file"), *rows])
        else:
            say(f"{folder} has no kernel in it.")
        for problem in listing.problems:
            notify(f"{problem.cause}. {problem.cure}")
    raise typer.Exit(int(bool(listing.problems)))

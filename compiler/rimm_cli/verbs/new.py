"""`rimm new`."""

import shlex
from pathlib import Path
from typing import Annotated

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import argument, option
from rimm_cli.output import say

app = Verb()


@app.command()
def new(
    folder: Annotated[Path, argument("DIR", "The folder to write the pack in.")],
    name: Annotated[
        str, option("--name", "NAME", "The pack's name. The default is the folder's.")
    ] = "",
) -> None:
    """Write a pack with two Checks and their tests, to start from.

    Example: rimm new my-pack
    """
    made = rimmkit.new_pack(folder, name)
    say(f"Made {made}. Next: rimm test {shlex.quote(str(folder))} --kernel IMAGE")

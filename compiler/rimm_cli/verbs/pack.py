"""`rimm pack`."""

from pathlib import Path
from typing import Annotated

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json, argument, option
from rimm_cli.output import print_json, say

app = Verb()


@app.command()
def pack(
    source: Annotated[
        str | None,
        argument("PACK", "The folder of a pack or plugin. The default is the current one."),
    ] = None,
    output: Annotated[
        Path | None,
        option("--output -o", "FILE", "The file to write.", show_default="NAME-VERSION.rimmpack"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a reproducible archive of a pack or plugin.

    Example: rimm pack my-pack
    """
    archive = rimmkit.pack(source or ".", output)
    if as_json:
        print_json(archive.to_json())
    else:
        say(*(f"  {name}" for name in archive.files), f"{archive.sha256}  {archive.path}")

"""`rimm pack`."""

import hashlib
from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.options import Json
from rimm_cli.output import print_json, say
from rimm_compiler.paths import require_replaceable, write_atomically
from rimm_registry import archive
from rimm_registry.contents import read_contents

app = typer.Typer()


@app.command()
def pack(
    source: Annotated[
        str, typer.Argument(metavar="PACK", help="A pack's or plugin's folder.")
    ] = ".",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: NAME-VERSION.rimmpack.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a reproducible archive of a pack or plugin."""
    contents = read_contents(source)
    output = output or Path(f"{contents.name}-{contents.summary.version}{archive.SUFFIX}")
    data = archive.build(contents.files)
    require_replaceable(output, archive.MAGIC, "an archive")
    write_atomically(output, data)
    digest = hashlib.sha256(data).hexdigest()
    if as_json:
        content = archive.content_digest(contents.files)
        files = list(contents.files)
        print_json({"archive": str(output), "sha256": digest, "content": content, "files": files})
    else:
        say(*(f"  {name}" for name in contents.files), f"{digest}  {output}")

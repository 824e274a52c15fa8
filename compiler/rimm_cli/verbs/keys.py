"""`rimm keys`: the root key and the BEM key."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.daemon import pass_on
from rimm_cli.options import Json

app = typer.Typer(help="Create and rotate the root key and the BEM key.")

Folder = Annotated[
    Path | None, typer.Option(help="The key folder. Default: RIMM_KEYS, or ~/.config/rimmkit/keys.")
]


@app.command()
def init(folder: Folder = None, as_json: Json = False) -> None:
    """Make a root key and a BEM key, unless they exist."""
    pass_on("keys init", folder=folder, json=as_json)


@app.command()
def show(folder: Folder = None, as_json: Json = False) -> None:
    """Show the public keys."""
    pass_on("keys show", folder=folder, json=as_json)


@app.command()
def rotate(
    root_key: Annotated[
        Path | None, typer.Option(help="The root's private key, if it is kept elsewhere.")
    ] = None,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Replace the BEM key. An Inspector that meets the new key refuses the earlier ones."""
    pass_on("keys rotate", folder=folder, root_key=root_key, json=as_json)

"""`rimm keys`: the root key and the BEM key."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from rimm_cli.runtime import Argument, become_rimmd

app = typer.Typer(help="Create and rotate the root key and the BEM key.")

Folder = Annotated[
    Path | None, typer.Option(help="The key folder. Default: RIMM_KEYS, or ~/.config/rimmkit/keys.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def _run(action: str, folder: Path | None, as_json: bool, *more: Argument) -> NoReturn:
    flags: list[Argument] = ["--folder", folder] if folder else []
    become_rimmd("keys", action, *flags, *more, *(["--json"] if as_json else []))


@app.command()
def init(folder: Folder = None, as_json: Json = False) -> None:
    """Make a root key and a BEM key, unless they exist."""
    _run("init", folder, as_json)


@app.command()
def show(folder: Folder = None, as_json: Json = False) -> None:
    """Show the public keys."""
    _run("show", folder, as_json)


@app.command()
def rotate(
    root_key: Annotated[
        Path | None, typer.Option(help="The root's private key, if it is kept elsewhere.")
    ] = None,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Replace the BEM key. The firmware stays as it is."""
    _run("rotate", folder, as_json, *([f"--root-key={root_key}"] if root_key else []))

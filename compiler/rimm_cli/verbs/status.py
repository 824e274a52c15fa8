"""`rimm status`: a running daemon's nodes."""

from typing import Annotated

import typer

from rimm_cli.daemon import LocalConfig, TokenFile, Url, pass_on
from rimm_cli.options import Json

app = typer.Typer()


@app.command()
def status(
    node: Annotated[str | None, typer.Argument(help="Show this node's Checks too.")] = None,
    config: LocalConfig = None,
    url: Url = None,
    token_file: TokenFile = None,
    as_json: Json = False,
) -> None:
    """Show a daemon's nodes. Exits 1 if an alert is open, and 2 if something is not measured."""
    nodes = [node] if node else []
    pass_on("status", *nodes, config=config, url=url, token_file=token_file, json=as_json)

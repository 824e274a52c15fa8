"""`rimm status`: a running daemon's nodes."""

from typing import Annotated

import typer

from rimm_cli.daemon import LocalConfig, TokenFile, Url, pass_on
from rimm_cli.options import Json

app = typer.Typer()


@app.command()
def status(
    node: Annotated[str | None, typer.Argument(help="Show this node's Checks too.")] = None,
    own: Annotated[
        bool, typer.Option("--own", help="Leave out the nodes that another daemon holds.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 2 also if a Check was skipped or only baselined.")
    ] = False,
    config: LocalConfig = None,
    url: Url = None,
    token_file: TokenFile = None,
    as_json: Json = False,
) -> None:
    """Show a daemon's nodes. Exits 1 if an alert is open, and 2 if something is not verified."""
    nodes = [node] if node else []
    daemon = {"config": config, "url": url, "token_file": token_file}
    pass_on("status", *nodes, own=own, strict=strict, json=as_json, **daemon)

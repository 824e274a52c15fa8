"""`rimm node`: the nodes in a daemon's config."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.daemon import Config, pass_on
from rimm_cli.options import Json

app = typer.Typer(help="Manage the nodes of a fleet.")

Name = Annotated[str, typer.Argument(help="The node's name.")]


@app.command()
def add(
    name: Name,
    config: Config,
    group: Annotated[str | None, typer.Option(help="Its group, if there are several.")] = None,
    hcm: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Its HCM.")] = None,
    attestation_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With an in-band HCM: what `hcm pin` wrote.")
    ] = None,
    lab: Annotated[Path | None, typer.Option(metavar="DIR", help="A lab node's folder.")] = None,
    snapshot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A snapshot, for the hosted Inspector.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Add a node to the config. A running daemon starts to watch it."""
    way = {"hcm": hcm, "attestation_key": attestation_key, "lab": lab, "snapshot": snapshot}
    pass_on("node add", name, config=config, group=group, json=as_json, **way)


@app.command("list")
def list_nodes(config: Config, as_json: Json = False) -> None:
    """Show the config's nodes."""
    pass_on("node list", config=config, json=as_json)


@app.command()
def remove(name: Name, config: Config, as_json: Json = False) -> None:
    """Take a node out of the config. Its baselines and alerts are kept."""
    pass_on("node remove", name, config=config, json=as_json)


@app.command()
def enrol(name: Name, config: Config, as_json: Json = False) -> None:
    """Find a node's Bundle and measure every Check, which takes its first baselines."""
    pass_on("node enrol", name, config=config, json=as_json)

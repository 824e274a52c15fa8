"""`rimm yank`."""

from typing import Annotated

import typer

from rimm_cli.output import say
from rimm_cli.sharing import Keys, Submit, ToRegistry, submitted
from rimm_registry import publish

app = typer.Typer()


@app.command()
def yank(
    name: Annotated[str, typer.Argument(help="The pack.")],
    version: Annotated[str, typer.Argument(help="The release to withdraw.")],
    registry: ToRegistry,
    reason: Annotated[str, typer.Option(help="Shown to its users.")] = "no reason given",
    undo: Annotated[bool, typer.Option("--undo", help="Offer the release again.")] = False,
    submit: Submit = False,
    keys: Keys = None,
) -> None:
    """Stop a release from being chosen. Projects that have locked it can still install it."""
    publish.yank(
        publish.Destination(registry, keys or (), submit), name, version, None if undo else reason
    )
    say(f"{name} {version}: {'no longer yanked' if undo else 'yanked'}")
    submitted(registry, submit)

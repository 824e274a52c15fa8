"""`rimm deprecate`."""

from typing import Annotated

import typer

from rimm_cli.output import say
from rimm_cli.sharing import Keys, Submit, ToRegistry, submitted
from rimm_registry import publish

app = typer.Typer()


@app.command()
def deprecate(
    name: Annotated[str, typer.Argument(help="The pack.")],
    registry: ToRegistry,
    reason: Annotated[str, typer.Option(help="What to use instead.")] = "no longer maintained",
    undo: Annotated[bool, typer.Option("--undo", help="Take the mark away.")] = False,
    submit: Submit = False,
    keys: Keys = None,
) -> None:
    """Mark a pack as one to move away from. It still installs, with a note."""
    publish.deprecate(
        publish.Destination(registry, keys or (), submit), name, None if undo else reason
    )
    say(f"{name}: {'no longer deprecated' if undo else 'deprecated'}")
    submitted(registry, submit)

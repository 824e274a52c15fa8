"""`rimm yank`."""

from typing import Annotated

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import argument, flag, option
from rimm_cli.output import say
from rimm_cli.sharing import Keys, Submit, ToRegistry
from rimm_cli.views.project import show_submitted

app = Verb()


@app.command()
def yank(
    name: Annotated[str, argument("NAME", "The pack's name.")],
    version: Annotated[str, argument("VERSION", "The release to discourage.")],
    registry: ToRegistry,
    reason: Annotated[
        str, option("--reason", "TEXT", "What its users are told.")
    ] = "no reason given",
    undo: Annotated[bool, flag("--undo", "Offer the release again.")] = False,
    submit: Submit = False,
    keys: Keys = None,
) -> None:
    """Stop a release from being chosen. Projects that have locked it can still install it.

    Example: rimm yank acme-sockets 1.2.0 --registry community --reason 'false alarm'
    """
    why = None if undo else reason
    rimmkit.yank(name, version, registry, reason=why, submit=submit, keys=keys)
    say(f"{name} {version}: {'no longer yanked' if undo else 'yanked'}")
    show_submitted(registry, submit)

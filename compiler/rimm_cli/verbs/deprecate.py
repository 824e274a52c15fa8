"""`rimm deprecate`."""

from typing import Annotated

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import argument, flag, option
from rimm_cli.output import say
from rimm_cli.sharing import Keys, Submit, ToRegistry
from rimm_cli.views.project import show_submitted

app = Verb()


@app.command()
def deprecate(
    name: Annotated[str, argument("NAME", "The pack's name.")],
    registry: ToRegistry,
    reason: Annotated[
        str, option("--reason", "TEXT", "What its users are told, such as what to use instead.")
    ] = "no longer maintained",
    undo: Annotated[bool, flag("--undo", "Take the mark away.")] = False,
    submit: Submit = False,
    keys: Keys = None,
) -> None:
    """Mark a pack as one to move away from. It still installs, with a note.

    Example: rimm deprecate acme-old --registry community --reason 'use acme-net'
    """
    rimmkit.deprecate(name, registry, reason=None if undo else reason, submit=submit, keys=keys)
    say(f"{name}: {'no longer deprecated' if undo else 'deprecated'}")
    show_submitted(registry, submit)

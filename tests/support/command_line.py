"""Every verb of `rimm` and of `rimmd`, for the tests that walk them."""

import typer.main

from harness import rimmd
from rimm_cli.main import app


def rimm_verbs(words=("rimm",), command=None):
    """Each command by its words, groups before their verbs."""
    command = command or typer.main.get_command(app)
    found = {" ".join(words): command}
    for name in command.list_commands(None) if hasattr(command, "commands") else ():
        found |= rimm_verbs((*words, name), command.get_command(None, name))
    return found


def rimmd_verbs(words=(), verb=None):
    """The same from `rimmd describe`."""
    verb = verb or rimmd("describe").json
    words = (*words, verb["name"])
    found = {" ".join(words): verb}
    for inner in verb["verbs"]:
        found |= rimmd_verbs(words, inner)
    return found

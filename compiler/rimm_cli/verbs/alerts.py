"""`rimm alerts`."""

import typer

from rimm_cli.help import Verb
from rimm_cli.options import Json
from rimm_cli.rimmd_verbs import borrows, hand_over, help_of

_HELP = """List a daemon's open alerts, or act on them.

With no verb, it lists them. It then exits 1 if one is open, or else 2 if no daemon is running.

Example: rimm alerts --config rimmd.toml"""

app = Verb(_HELP, runs_bare=True)

_SHARED = ("config", "url", "token_file")


@app.callback(invoke_without_command=True)
@borrows("alerts list")
def alerts(context: typer.Context, as_json: Json = False, **options: object) -> None:
    if context.invoked_subcommand is None:
        hand_over("alerts list", as_json, **options)


def _add(name: str) -> None:
    @app.command(name, help=help_of(f"alerts {name}"))
    @borrows(f"alerts {name}")
    def command(context: typer.Context, as_json: Json = False, **options: object) -> None:
        # The daemon may be named before the verb or after it.
        before = context.parent.params if context.parent else {}
        shared = {option: before[option] for option in _SHARED}
        hand_over(f"alerts {name}", as_json or before["as_json"], **shared | options)


for _name in ("ack", "resolve", "audit"):
    _add(_name)

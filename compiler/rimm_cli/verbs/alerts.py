"""`rimm alerts`: a daemon's alerts and audit log."""

from typing import Annotated

import typer

from rimm_cli.daemon import LocalConfig, TokenFile, Url, flags, pass_on
from rimm_cli.options import Json
from rimm_cli.runtime import become_rimmd

app = typer.Typer()

Ids = Annotated[list[int], typer.Argument(metavar="ID...", help="The alerts' numbers.")]
Note = Annotated[str | None, typer.Option(help="Why, for the audit log.")]
Limit = Annotated[int, typer.Option(min=1, help="Show at most this many.")]


@app.callback(invoke_without_command=True)
def alerts(
    context: typer.Context,
    resolved: Annotated[bool, typer.Option("--all", help="Resolved ones too.")] = False,
    limit: Limit = 1000,
    config: LocalConfig = None,
    url: Url = None,
    token_file: TokenFile = None,
    as_json: Json = False,
) -> None:
    """List a daemon's open alerts. Exits 1 if one is open, or else 2 if no daemon runs."""
    context.obj = {"config": config, "url": url, "token_file": token_file, "json": as_json}
    if context.invoked_subcommand is None:
        become_rimmd("alerts", "list", *flags(all=resolved, limit=limit, **context.obj))


def _run(context: typer.Context, *operands: int, **values: object) -> None:
    """Options count whether they come before the action's name or after it."""
    given = context.obj | {name: value for name, value in values.items() if value}
    pass_on(f"alerts {context.info_name}", *operands, **given)


@app.command()
def ack(
    context: typer.Context,
    ids: Ids,
    note: Note = None,
    config: LocalConfig = None,
    url: Url = None,
    token_file: TokenFile = None,
    as_json: Json = False,
) -> None:
    """Stop alerts from repeating. An alert about a past event also resolves."""
    _run(context, *ids, note=note, config=config, url=url, token_file=token_file, json=as_json)


app.command("resolve", help="Close alerts. One that is seen again opens anew.")(ack)


@app.command()
def audit(
    context: typer.Context,
    limit: Limit = 1000,
    config: LocalConfig = None,
    url: Url = None,
    token_file: TokenFile = None,
    as_json: Json = False,
) -> None:
    """Show who changed Checks, overrides, baselines, budgets and alerts."""
    _run(context, limit=limit, config=config, url=url, token_file=token_file, json=as_json)

"""`rimm baseline`: the values that only an earlier measurement vouches for."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.daemon import pass_on
from rimm_cli.options import Json

app = typer.Typer(help="Show, accept, export and import baselines.")

Checks = Annotated[
    list[str] | None, typer.Argument(metavar="[CHECK]...", help="Each as NAME or PACK.NAME.")
]
Node = Annotated[
    str | None,
    typer.Option(help="A lab node's folder; or, with --config or --oracle, a node's name."),
]
Config = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE", help="Use this daemon's Oracle.")
]
Oracle = Annotated[str | None, typer.Option(help="Use this Oracle: a file or a PostgreSQL URL.")]


def _place(context: typer.Context) -> dict[str, object]:
    """The options that every action has."""
    given = context.params
    return {name: given[name] for name in ("node", "config", "oracle")} | {"json": given["as_json"]}


@app.command()
def show(
    context: typer.Context,
    checks: Checks = None,
    node: Node = None,
    config: Config = None,
    oracle: Oracle = None,
    as_json: Json = False,
) -> None:
    """List baselines, who vouched for each, and how the last measurement differs."""
    pass_on("baseline show", *checks or [], **_place(context))


@app.command()
def accept(
    context: typer.Context,
    checks: Checks = None,
    every: Annotated[bool, typer.Option("--all", help="Every baseline that differs.")] = False,
    seen: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this observation, from `show`.")
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Why, for the audit log.")] = None,
    node: Node = None,
    config: Config = None,
    oracle: Oracle = None,
    as_json: Json = False,
) -> None:
    """Make what was last measured the baseline, and record who did so."""
    pass_on(
        "baseline accept", *checks or [], all=every, seen=seen, reason=reason, **_place(context)
    )


@app.command()
def export(
    context: typer.Context,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    checks: Checks = None,
    node: Node = None,
    config: Config = None,
    oracle: Oracle = None,
    as_json: Json = False,
) -> None:
    """Write baselines to a file, as a backup or to provision other nodes."""
    pass_on("baseline export", *checks or [], output=output, **_place(context))


@app.command("import")
def import_file(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A file from `rimm baseline export`.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace baselines that differ from the file's.")
    ] = False,
    node: Node = None,
    config: Config = None,
    oracle: Oracle = None,
    as_json: Json = False,
) -> None:
    """Read baselines from a file, all or none. With --node they become that node's."""
    pass_on("baseline import", file, replace=replace, **_place(context))


@app.command()
def init(
    context: typer.Context,
    node: Annotated[str | None, typer.Option(metavar="DIR", help="A node's folder.")] = None,
    config: Config = None,
    oracle: Oracle = None,
    as_json: Json = False,
) -> None:
    """Start afresh, when the Oracle is lost, damaged or new. A damaged file is set aside."""
    pass_on("baseline init", **_place(context))

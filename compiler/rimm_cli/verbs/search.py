"""`rimm search`."""

from typing import Annotated

import typer

from rimm_cli.options import Json
from rimm_cli.output import one_line, print_columns, print_json, progress
from rimm_cli.sharing import Offline, Registry, Root
from rimm_registry.sources import browse

app = typer.Typer()


@app.command()
def search(
    words: Annotated[
        list[str] | None, typer.Argument(help="Words that must all occur. None lists everything.")
    ] = None,
    registry: Registry = None,
    root: Root = None,
    stable: Annotated[bool, typer.Option("--stable", help="Leave out experimental packs.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="Show at most this many.")] = 50,
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Find packs by name, description, keyword or publisher."""
    sources, chosen = browse(registry, root, offline)
    found = [
        (alias, entry)
        for alias in sources.among(chosen)
        for entry in sources[alias].index().search(words or [])
        if entry.maturity == "stable" or not stable
    ]
    if as_json:
        packs = [{"registry": alias, **entry.model_dump()} for alias, entry in found[:limit]]
        print_json({"total": len(found), "packs": packs})
        return
    print_columns(
        (
            e.name,
            e.version,
            f"{e.publisher} at {alias}",
            " ".join((e.maturity, e.status, "plugin" * (e.kind == "plugin"))),
            one_line(e.description, 80),
        )
        for alias, e in found[:limit]
    )
    if not found or len(found) > limit:
        progress(f"{len(found) - limit} more: raise --limit" if found else "Nothing matches.")

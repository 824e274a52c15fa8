"""`rimm search`."""

from typing import Annotated

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json, argument, flag, option
from rimm_cli.output import one_line, print_columns, print_json, progress
from rimm_cli.sharing import Offline, Registry, Root

app = Verb()


def _row(found: "rimmkit.Found") -> tuple[str, ...]:
    entry = found.entry
    marks = " ".join((entry.maturity, entry.status, "plugin" * (entry.kind == "plugin")))
    origin = f"{entry.publisher} at {found.registry}"
    return entry.name, entry.version, origin, marks, one_line(entry.description, 80)


@app.command()
def search(
    words: Annotated[
        list[str] | None, argument("WORD", "A word that must occur. With none, all are listed.")
    ] = None,
    registry: Registry = None,
    root: Root = None,
    stable: Annotated[bool, flag("--stable", "Leave out experimental packs.")] = False,
    limit: Annotated[int, option("--limit", "N", "Show at most this many.", min=1)] = 50,
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Find packs by name, description, keyword, publisher, technique, Check or kernel symbol.

    Example: rimm search netfilter --registry community
    """
    found = rimmkit.search(
        words or (), registry=registry, root=root, stable=stable, offline=offline
    )
    if as_json:
        print_json({"total": len(found), "packs": [one.to_json() for one in found[:limit]]})
        return
    print_columns(map(_row, found[:limit]))
    if not found or len(found) > limit:
        progress(f"{len(found) - limit} more: raise --limit" if found else "Nothing matches.")

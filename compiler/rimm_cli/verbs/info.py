"""`rimm info`."""

from typing import Annotated

import typer

from rimm_cli.options import Json
from rimm_cli.output import print_columns, print_json
from rimm_cli.sharing import Offline, Registry, Root
from rimm_registry.contents import open_release
from rimm_registry.models import check_name
from rimm_registry.outline import outline
from rimm_registry.sources import browse

app = typer.Typer()


@app.command()
def info(
    name: Annotated[str, typer.Argument(help="A pack or plugin in a registry.")],
    registry: Registry = None,
    root: Root = None,
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Show a pack's publisher, versions and Checks, verified, without installing it."""
    sources, chosen = browse(registry, root, offline)
    alias, history = sources.find(check_name(name), chosen)
    release, entry = history.current(), sources[alias].index().entries.get(name)
    contents = open_release(history, release, sources[alias].archive(name, release))
    tested = entry.tested if entry else {}
    checks = {
        b.name: b.clauses.get("title", "") for b in outline(contents.files) if b.kind == "check"
    }
    disclosure = contents.disclosure() if history.kind == "plugin" else None
    if as_json:
        facts = {"registry": alias, "tested": tested, "checks": checks, "disclosure": disclosure}
        print_json(history.model_dump() | facts)
        return
    lines = [
        (history.kind, f"{name} {release.version} ({release.maturity})"),
        ("description", release.description),
        ("deprecated", history.deprecated),
        ("publisher", f"{history.publisher} at {alias}"),
        ("licence", release.license),
        ("code for SMM", disclosure),
        ("tested on", ", ".join(tested.get(release.version, ()))),
        *(
            ("depends on", f"{other} {versions}")
            for other, versions in release.dependencies.items()
        ),
        *(("check", f"{check}: {title}".removesuffix(": ")) for check, title in checks.items()),
    ]
    for each in history.newest_first():
        yanked = "" if each.yanked is None else f", yanked: {each.yanked}"
        lines.append(("version", f"{each.version} of {each.published}{yanked}"))
    print_columns((label, text) for label, text in lines if text)

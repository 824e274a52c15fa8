"""`rimm info`."""

from typing import Annotated

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json, argument
from rimm_cli.output import print_columns, print_json
from rimm_cli.sharing import Offline, Registry, Root

app = Verb()


@app.command()
def info(
    name: Annotated[str, argument("NAME", "A pack or plugin, written as name or name@1.2.0.")],
    registry: Registry = None,
    root: Root = None,
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Show a pack's publisher, versions and Checks. It is verified, but not installed.

    Example: rimm info acme-sockets --registry community
    """
    found = rimmkit.info(name, registry=registry, root=root, offline=offline)
    if as_json:
        print_json(found.to_json())
        return
    history, release = found.history, found.release
    lines = [
        (history.kind, f"{history.name} {release.version} ({release.maturity})"),
        ("description", release.description),
        ("not offered", release.flaw),
        ("deprecated", history.deprecated),
        ("publisher", f"{history.publisher} at {found.registry}"),
        ("licence", release.license),
        ("code for SMM", found.disclosure),
        ("tested on", ", ".join(found.tested.get(release.version, ()))),
        *(("depends on", f"{other} {needed}") for other, needed in release.dependencies.items()),
        *(("check", f"{x}: {title}".removesuffix(": ")) for x, title in found.checks.items()),
    ]
    for each in history.newest_first():
        flaw = each.flaw and f", {each.flaw}"
        lines.append(("version", f"{each.version} of {each.published}{flaw}"))
    print_columns((label, text) for label, text in lines if text)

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
    name: Annotated[str, argument("NAME", "A pack or plugin in a registry.")],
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
        (history.kind, f"{name} {release.version} ({release.maturity})"),
        ("description", release.description),
        ("deprecated", history.deprecated),
        ("publisher", f"{history.publisher} at {found.registry}"),
        ("licence", release.license),
        ("code for SMM", found.disclosure),
        ("tested on", ", ".join(found.tested.get(release.version, ()))),
        *(("depends on", f"{other} {needed}") for other, needed in release.dependencies.items()),
        *(("check", f"{x}: {title}".removesuffix(": ")) for x, title in found.checks.items()),
    ]
    for each in history.newest_first():
        yanked = "" if each.yanked is None else f", yanked: {each.yanked}"
        lines.append(("version", f"{each.version} of {each.published}{yanked}"))
    print_columns((label, text) for label, text in lines if text)

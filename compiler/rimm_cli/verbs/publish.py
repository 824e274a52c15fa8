"""`rimm publish`."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.options import Json, Plugins
from rimm_cli.output import print_json, say
from rimm_cli.sharing import Keys, Submit, ToRegistry, submitted
from rimm_cli.workbench import workbench
from rimm_registry import publish as publishing
from rimm_registry.contents import read_contents

app = typer.Typer()


@app.command()
def publish(
    source: Annotated[
        str,
        typer.Argument(metavar="PACK", help="A pack or plugin: folder, archive or shipped name."),
    ],
    registry: ToRegistry,
    submit: Submit = False,
    keys: Keys = None,
    kernels: Annotated[
        list[Path] | None,
        typer.Option(
            "--kernel", metavar="IMAGE", help="First run its tests on this kernel. Repeatable."
        ),
    ] = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Sign a pack and add it to a registry. A published version never changes."""
    contents = read_contents(source)
    destination = publishing.Destination(registry, keys or (), submit)
    publisher, release = publishing.publish(destination, contents, workbench(kernels, plugins))
    if as_json:
        facts = {"name": contents.name, "publisher": publisher, "submitted": submit}
        print_json(facts | release.model_dump())
        return
    verb = "Signed" if submit else "Published"
    say(f"{verb} {contents.name} {release.version} as {publisher}", f"sha256 {release.sha256}")
    submitted(registry, submit)

"""`rimm add`."""

from typing import Annotated

import typer

from rimm_cli.options import Json, Plugins
from rimm_cli.project import project_here, show_outcome
from rimm_cli.sharing import AllowPlugins, Kernels, Offline, Registry, Root

app = typer.Typer()


@app.command()
def add(
    requests: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="As name, name@1.2.0 or 'name>=1,<2'.")
    ],
    registry: Registry = None,
    root: Root = None,
    kernels: Kernels = None,
    plugins: Plugins = None,
    allow_plugins: AllowPlugins = False,
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Verify, install and lock packs and their dependencies, in the current folder."""
    with project_here(kernels, plugins, allow_plugins, offline) as project:
        show_outcome(project.add(requests, project.sources.select(registry, root)), as_json)

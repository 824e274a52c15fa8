"""`rimm add`."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.options import Json, Plugins
from rimm_cli.sharing import AllowPlugins, Kernels, Offline, Registry, Root, notify, show_outcome
from rimm_cli.workbench import workbench
from rimm_registry.project import Policy, open_project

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
    policy = Policy(workbench(kernels, plugins), notify, allow_plugins, offline)
    with open_project(Path.cwd(), policy) as project:
        show_outcome(project.add(requests, project.sources.select(registry, root)), as_json)

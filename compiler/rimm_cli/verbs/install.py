"""`rimm install`."""

from typing import Annotated

import typer

from rimm_cli.options import Json, Plugins
from rimm_cli.project import project_here, show_outcome
from rimm_cli.sharing import AllowPlugins, Kernels, Offline, Registry, Root

app = typer.Typer()


@app.command()
def install(
    locked: Annotated[
        bool, typer.Option("--locked", help="Fail rather than change rimm.lock.")
    ] = False,
    registry: Registry = None,
    root: Root = None,
    kernels: Kernels = None,
    plugins: Plugins = None,
    allow_plugins: AllowPlugins = False,
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Install what rimm.lock names, after adding to it what pack.toml newly needs."""
    with project_here(kernels, plugins, allow_plugins, offline) as project:
        show_outcome(project.install(locked, project.sources.select(registry, root)), as_json)

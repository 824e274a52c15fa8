"""`rimm update`."""

from typing import Annotated

import typer

from rimm_cli.options import Json, Plugins
from rimm_cli.project import project_here, show_outcome
from rimm_cli.sharing import AllowPlugins, Kernels, Offline

app = typer.Typer()


@app.command()
def update(
    names: Annotated[list[str] | None, typer.Argument(help="Default: every pack.")] = None,
    kernels: Kernels = None,
    plugins: Plugins = None,
    allow_plugins: AllowPlugins = False,
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Move to the newest versions that fit. If any fails to verify or compile, none moves."""
    with project_here(kernels, plugins, allow_plugins, offline) as project:
        show_outcome(project.update(names or []), as_json)

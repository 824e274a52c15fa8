"""Works out what must be named to `rimm add` for it to install a pack."""

from collections.abc import Mapping
from dataclasses import dataclass

from rimm_dsl.errors import RimmError
from rimm_registry.contents import Contents
from rimm_registry.prospect import Prospect


@dataclass(frozen=True)
class Install:
    names: list[str]
    plugins: list[str]
    """Those among the names. No plugin is installed unless it is named."""
    obstacles: list[str]
    """Why the registry cannot supply a plugin that is needed."""


def install_of(prospect: Prospect, contents: Contents, needed: Mapping[str, Contents]) -> Install:
    everything, obstacles = [contents, *needed.values()], []
    plugins = {one.name for one in everything if one.plugin}
    for one in everything:
        try:
            plugins.update(prospect.plugins_of(one))
        except RimmError as error:
            obstacles.append(error.cause)
    return Install([*sorted(plugins - {contents.name}), contents.name], sorted(plugins), obstacles)

"""Works out what must be named to `rimm add` for it to install a pack."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rimm_registry.contents import Contents
from rimm_registry.models import Entry
from rimm_registry.overview import built_in_primitives

_ON_OFFER = ("", "deprecated")


@dataclass(frozen=True)
class Install:
    names: list[str]
    plugins: list[str]
    """Those among the names. No plugin is installed unless it is named."""
    lacking: list[str]
    """The plugins that it needs and for which the registry has none, or several."""


def _required_plugins(contents: Contents) -> Iterator[str]:
    """By the names that a manifest uses, which may leave the namespace out."""
    manifest = None if contents.plugin else contents.pack().manifest
    for name in manifest.requires.plugins if manifest else ():
        if name.replace("/", ".") not in built_in_primitives().calls():
            yield name


def install_of(
    contents: Contents, needed: Mapping[str, Contents], entries: Mapping[str, Entry]
) -> Install:
    everything, lacking = [contents, *needed.values()], set()
    plugins = {one.name for one in everything if one.plugin}
    for required in {name for one in everything for name in _required_plugins(one)}:
        name = required.replace("/", "-").replace(".", "-").replace("_", "-")
        offered = [e.name for e in entries.values() if e.kind == "plugin" and e.status in _ON_OFFER]
        fitting = [one for one in offered if f"-{one}".endswith(f"-{name}")]
        if len(fitting) == 1:
            plugins.update(fitting)
        elif plugins.isdisjoint(fitting):
            lacking.add(required)
    names = [*sorted(plugins - {contents.name}), contents.name]
    return Install(names, sorted(plugins), sorted(lacking))

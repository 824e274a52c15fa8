"""The registries that a project knows, and which of them a name comes from."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.client import Client
from rimm_registry.fingerprint import named_anchor
from rimm_registry.lock import LOCK_FILE, Lock, Source, find_project, read_lock
from rimm_registry.models import History
from rimm_registry.roots import Anchor
from rimm_registry.transport import base_url, is_url

_NAME_ONE = "Give --registry DIR_OR_URL and --root FILE."


class Sources(Mapping[str, Client]):
    """Clients by the project's alias for each registry."""

    def __init__(self, project: Path, lock: Lock, offline: bool = False) -> None:
        self._project = project
        self._offline = offline
        self._in_use = {pack.registry for pack in lock.packs.values()}
        self._clients = {
            alias: Client(
                source.location,
                Anchor.parse(source.root.encode(), f"the root of {alias} in {LOCK_FILE}"),
                project,
                source.seen,
                offline,
            )
            for alias, source in lock.registries.items()
        }

    def __getitem__(self, alias: str) -> Client:
        return self._clients[alias]

    def __iter__(self) -> Iterator[str]:
        return iter(self._clients)

    def __len__(self) -> int:
        return len(self._clients)

    def select(self, registry: str | None, root: Path | None) -> str | None:
        """The alias of what `--registry` and `--root` name. A new registry joins the project."""
        if registry is None:
            if root:
                raise RimmError("--root needs --registry", _NAME_ONE)
            return None
        if registry in self and root is None:
            return registry
        if not is_url(registry) and not Path(registry).is_absolute():
            registry = os.path.relpath(Path(registry).resolve(), self._project.resolve())
        url = base_url(registry, self._project)
        known = next(
            (a for a, c in self.items() if base_url(c.location, self._project) == url), None
        )
        if root is None:
            if known is None:
                raise RimmError(
                    f"this project does not know the registry {registry} yet",
                    "Give --root FILE: its root.json, from a source that you trust. "
                    "That file's fingerprint will do too.",
                    ErrorKind.NOT_FOUND,
                )
            return known
        anchor = named_anchor(root, url, self[known].anchor if known else None, self._offline)
        if known and self[known].anchor.id != anchor.id:
            if known in self._in_use:
                raise RimmError(
                    f"{root} is not the root that {LOCK_FILE} holds for {registry}",
                    "Leave --root out: rotations are followed by themselves. If the registry "
                    "really is a new one, first remove the packs that came from the old.",
                    ErrorKind.UNTRUSTED,
                )
            del self._clients[known]
        alias = next((a for a, c in self.items() if c.anchor.id == anchor.id), None)
        seen = self[alias].seen if alias else 0
        alias = alias or (f"{anchor.name}-{anchor.id[:8]}" if anchor.name in self else anchor.name)
        self._clients[alias] = Client(registry, anchor, self._project, seen, self._offline)
        return alias

    def among(self, alias: str | None) -> list[str]:
        if not self:
            raise RimmError("this project knows no registry", _NAME_ONE, ErrorKind.NOT_FOUND)
        return [alias] if alias else list(self)

    def find(self, name: str, alias: str | None) -> tuple[str, History]:
        """The one registry that has `name`. If several do, the user must choose."""
        aliases = self.among(alias)
        found = [(a, history) for a in aliases if (history := self[a].history(name))]
        if not found:
            raise RimmError(
                f"there is no pack {name} in {' or '.join(aliases)}",
                "Look for it with `rimm search`.",
                ErrorKind.NOT_FOUND,
            )
        if len(found) > 1:
            raise RimmError(
                f"{' and '.join(a for a, _ in found)} each have a pack called {name}",
                f"Choose one, as with --registry {found[0][0]}.",
            )
        return found[0]

    def to_lock(self) -> dict[str, Source]:
        return {
            alias: Source(
                location=c.location, seen=c.seen, root=c.anchor.metadata.to_bytes().decode()
            )
            for alias, c in self.items()
        }


def browse(
    start: Path, registry: str | None, root: Path | None, offline: bool
) -> tuple[Sources, str | None]:
    """The registries to look in, when nothing is to be installed."""
    project = find_project(start) or start
    sources = Sources(project, read_lock(project), offline)
    try:
        return sources, sources.select(registry, root)
    except RimmError:
        if root or not registry or not Path(registry, "root.json").is_file():
            raise
        return sources, sources.select(registry, Path(registry, "root.json"))

"""`list`, `outdated` and `audit`: what a project has locked, and what has become of it."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from packaging.version import Version

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.client import Client
from rimm_registry.installed import known_refusal, load_installed
from rimm_registry.lock import LOCK_FILE, Lock, find_project, read_lock
from rimm_registry.models import parse_range
from rimm_registry.obtaining import locked_release
from rimm_registry.own_pack import OwnPack
from rimm_registry.refusals import Refused
from rimm_registry.sources import Sources
from rimmkit.basics import StrPath

Status = Literal[
    "ok", "deprecated", "yanked", "withdrawn", "revoked", "altered", "not_installed", "unknown"
]
_FINDINGS = ("yanked", "withdrawn", "revoked", "altered")


@dataclass(frozen=True)
class Standing:
    name: str
    version: str
    publisher: str
    registry: str
    wanted: str | None
    """The range that the project asks for. None for a pack that only others need."""
    status: Status = "ok"
    reason: str = ""
    allowed: str | None = None
    """The newest release on offer in the range that the project asks for."""
    newest: str | None = None
    """The newest release on offer."""

    @property
    def is_outdated(self) -> bool:
        return bool(self.newest and Version(self.newest) > Version(self.version))


@dataclass(frozen=True)
class Survey:
    packs: list[Standing]

    @property
    def exit_status(self) -> int:
        """1 if a pack should not be used, or else 2 if that could not be found out."""
        statuses = {pack.status for pack in self.packs}
        return 1 if statuses.intersection(_FINDINGS) else 2 * ("unknown" in statuses)

    def to_json(self) -> dict[str, object]:
        return {"packs": [asdict(pack) for pack in self.packs]}


def _opened(project: StrPath) -> tuple[Path, Lock]:
    if not (folder := find_project(Path(project))):
        cause = f"there is no {LOCK_FILE} in {Path(project).absolute()} or above it"
        cure = "Go to the project's folder, or start one with `rimm add`."
        raise RimmError(cause, cure, ErrorKind.NOT_FOUND)
    return folder, read_lock(folder)


def _here(folder: Path, lock: Lock, name: str) -> Standing:
    pack, want, own = lock.packs[name], lock.wanted.get(name), OwnPack.find(folder)
    wanted = (own.dependencies if own else {}).get(name, want.range if want else None)
    standing = Standing(name, pack.version, pack.publisher, pack.registry, wanted)
    if refusal := known_refusal(lock, name):
        return replace(standing, status=refusal.status, reason=refusal.cause)
    try:
        load_installed(folder, lock, name)
    except RimmError as error:
        status: Status = "not_installed" if error.kind == ErrorKind.NOT_FOUND else "altered"
        return replace(standing, status=status, reason=error.cause)
    return standing


def _asked(folder: Path, lock: Lock, name: str, client: Client) -> Standing:
    history = client.history(name)
    release, standing = locked_release(history, name, lock.packs[name]), _here(folder, lock, name)
    assert history
    is_final = not Version(release.version).is_prerelease
    offered = [
        one.version
        for one in history.newest_first()
        if not one.flaw and not (is_final and Version(one.version).is_prerelease)
    ]
    allowed = parse_range(standing.wanted or "").filter(offered, prereleases=True)
    standing = replace(standing, allowed=next(allowed, None), newest=next(iter(offered), None))
    if standing.status not in _FINDINGS and (status := history.status_of(release)):
        reason = history.deprecated if release.yanked is None else release.yanked
        return replace(standing, status=status, reason=reason or "")
    return standing


def list_packs(*, project: StrPath = ".") -> Survey:
    """The locked packs, and what this machine knows of them. No registry is asked."""
    folder, lock = _opened(project)
    return Survey([_here(folder, lock, name) for name in sorted(lock.packs)])


def audit(*, project: StrPath = ".", offline: bool = False) -> Survey:
    """Ask the registries what has become of each locked pack, and what is newer."""
    folder, lock = _opened(project)
    sources, failures, packs = Sources(folder, lock, offline), dict[str, RimmError](), []
    for name, pack in sorted(lock.packs.items()):
        try:
            if pack.registry in failures:
                raise failures[pack.registry]
            packs.append(_asked(folder, lock, name, sources[pack.registry]))
        except RimmError as error:
            if error.kind == ErrorKind.UNREACHABLE:
                failures[pack.registry] = error
            known = _here(folder, lock, name)
            status = error.status if isinstance(error, Refused) else "unknown"
            is_known = known.status in _FINDINGS
            packs.append(known if is_known else replace(known, status=status, reason=error.cause))
    return Survey(packs)


def outdated(*, project: StrPath = ".", offline: bool = False) -> Survey:
    """The locked packs that have a newer release, or whose state calls for a look."""
    packs = audit(project=project, offline=offline).packs
    return Survey([x for x in packs if x.is_outdated or x.status not in ("ok", "not_installed")])

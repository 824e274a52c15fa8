"""Chooses one version of each pack, or explains by their chains why the ranges cannot all hold.

A name is never searched for across registries. It comes from the registry that the project chose
for it, or from that of the pack that depends on it, so no registry can capture another's names.

The search is backtracking that jumps over choices that had no part in a failure. It is not
resolvelib's, which can recurse without end when two packs depend on each other.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from packaging.version import Version

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.lock import Locked, Want
from rimm_registry.models import History, Release, parse_range

SHIPPED = "(shipped)"
MAX_PACKS = 500
MAX_STEPS = 20_000


class Releases(Protocol):
    def history(self, name: str) -> History | None: ...


@dataclass(frozen=True)
class Candidate:
    version: str
    registry: str
    history: History | None = None
    release: Release | None = None
    """None, like `history`, for a pack that ships with rimmkit."""


@dataclass(frozen=True)
class _Need:
    name: str
    range: str
    registry: str
    asker: str
    """The pack that has this need; empty for the project."""
    chain: str

    def allows(self, candidate: Candidate) -> bool:
        in_range = parse_range(self.range).contains(candidate.version, prereleases=True)
        return in_range and candidate.registry == self.registry


@dataclass
class _Search:
    wanted: Mapping[str, Want]
    registries: Mapping[str, Releases]
    keep: Mapping[str, Locked]
    shipped: Callable[[str], str | None]
    spare: Mapping[str, Locked]
    chosen: dict[str, Candidate] = field(default_factory=dict)
    clashes: list[list[_Need]] = field(default_factory=list)
    steps: int = 0

    def _history(self, need: _Need) -> History | None:
        registry = self.registries.get(need.registry)
        return registry.history(need.name) if registry else None

    def _fitting(self, needs: list[_Need]) -> list[Candidate]:
        """The versions that meet these needs for one name, best first."""
        name, registry, history = needs[0].name, needs[0].registry, self._history(needs[0])
        locked = self.keep.get(name)
        kept = locked.version if locked and locked.registry == registry else None
        offers = [
            Candidate(release.version, registry, history, release)
            for release in (history.newest_first() if history else ())
            if not release.flaw or release.version == kept
        ]
        if registry == SHIPPED and (version := self.shipped(name)):
            offers.append(Candidate(version, SHIPPED))
        offers.sort(key=lambda offer: (offer.version != kept, Version(offer.version).is_prerelease))
        if history and (spare := self.spare.get(name)) and (last := history.find(spare.version)):
            offers += [Candidate(last.version, registry, history, last)] * bool(last.flaw)
        return [offer for offer in offers if all(need.allows(offer) for need in needs)]

    def _needs_of(self, reason: _Need, candidate: Candidate) -> Iterator[_Need]:
        chain = f"{reason.chain} -> {reason.name} {candidate.version}"
        for name, versions in candidate.release.dependencies.items() if candidate.release else ():
            registry = candidate.registry
            if self.registries[registry].history(name) is None:
                if name in self.wanted:
                    registry = self.wanted[name].registry
                elif self.shipped(name):
                    registry = SHIPPED
            yield _Need(name, versions, registry, reason.name, chain)

    def _count_step(self) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS or len(self.chosen) > MAX_PACKS:
            raise RimmError(
                f"choosing versions passed the limit of {MAX_PACKS} packs or {MAX_STEPS:,} steps",
                "Narrow the ranges of the packs that you add.",
                ErrorKind.LIMIT,
            )

    def blame(self, needs: list[_Need]) -> set[str] | None:
        """Complete `chosen` and return None, or return the packs whose choice prevents that."""
        name = next((need.name for need in needs if need.name not in self.chosen), None)
        if name is None:
            return None
        own = [need for need in needs if need.name == name]
        blamed, candidates = {need.asker for need in own}, self._fitting(own)
        if not candidates:
            self.clashes.append(own)
        for candidate in candidates:
            self.chosen[name] = candidate
            self._count_step()
            more = list(self._needs_of(own[0], candidate))
            settled = (need for need in more if need.name in self.chosen)
            unmet = next((n for n in settled if not n.allows(self.chosen[n.name])), None)
            if unmet:
                self.clashes.append([need for need in needs + more if need.name == unmet.name])
            culprits = {name, unmet.name} if unmet else self.blame(needs + more)
            if culprits is None:
                return None
            del self.chosen[name]
            if name not in culprits:
                return culprits
            blamed |= culprits
        return blamed - {name}

    def explain(self) -> RimmError:
        """The needs that clashed; if there are some that no version could meet, just those."""
        clashes = [needs for needs in self.clashes if not self._fitting(needs)] or self.clashes
        first, history = clashes[0][0], self._history(clashes[0][0])
        lines = dict.fromkeys(
            f"  {n.chain} needs {n.name} {n.range or '(any version)'} from {n.registry}"
            for needs in clashes
            for n in needs
        )
        if any(need.registry != first.registry for need in clashes[0]):
            cause = f"{first.name} is needed from two different registries"
            cure = "A name means one pack in a project. Remove one of the packs that lead here."
        elif history is None and first.registry != SHIPPED:
            cause = f"the registry {first.registry} has no pack {first.name}"
            cure = "Look for it with `rimm search`. If it is in another registry, add it first."
        else:
            cause = f"no version of {first.name} meets every need"
            versions = [
                f"{r.version} ({r.flaw})" if r.flaw else r.version
                for r in (history.newest_first() if history else ())
            ] or [str(self.shipped(first.name))]
            cure = f"Widen a range, or remove a pack. Versions: {', '.join(versions[:20])}."
        return RimmError("\n".join([f"{cause}:", *list(lines)[:20]]), cure)


def resolve(
    wanted: Mapping[str, Want],
    registries: Mapping[str, Releases],
    keep: Mapping[str, Locked],
    shipped: Callable[[str], str | None],
    asker: str = "this project",
    spare: Mapping[str, Locked] | None = None,
) -> dict[str, Candidate]:
    """The newest versions that fit, except that those in `keep` stay wherever they can.

    A yanked or withdrawn release is chosen only if it is kept, or as a last resort if it is in
    `spare`. `shipped` gives the version of a pack that comes with rimmkit. Such a pack meets a need
    that the registry cannot, and is left out of the result.
    """
    search = _Search(wanted, registries, keep, shipped, spare or {})
    needs = [_Need(name, want.range, want.registry, "", asker) for name, want in wanted.items()]
    if search.blame(needs) is not None:
        raise search.explain()
    return {name: found for name, found in sorted(search.chosen.items()) if found.release}

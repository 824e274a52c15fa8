"""Chooses one version of each pack, or explains by their chains why the ranges cannot all hold.

A name is never searched for across registries. It comes from the registry that the project chose
for it, or from that of the pack that depends on it, so no registry can capture another's names.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import resolvelib
from packaging.version import Version

from rimm_dsl.errors import RimmError
from rimm_registry.lock import Locked, Want
from rimm_registry.models import History, Release, parse_range

SHIPPED = "(shipped)"
_MAX_ROUNDS = 20_000


class Releases(Protocol):
    def history(self, name: str) -> History | None: ...


@dataclass(frozen=True)
class Requirement:
    name: str
    range: str
    registry: str
    chain: tuple[str, ...] = field(compare=False)
    """Who asks: the project, and then each pack that led here."""

    def allows(self, version: str) -> bool:
        return parse_range(self.range).contains(version, prereleases=True)


@dataclass(frozen=True)
class Candidate:
    name: str
    version: str
    registry: str
    history: History | None = field(compare=False)
    """None for a pack that ships with rimmkit."""
    chain: tuple[str, ...] = field(compare=False)

    @property
    def release(self) -> Release | None:
        return self.history.find(self.version) if self.history else None


@dataclass
class _Provider(resolvelib.AbstractProvider[Requirement, Candidate, str]):
    wanted: Mapping[str, Want]
    registries: Mapping[str, Releases]
    keep: Mapping[str, Locked]
    shipped: Callable[[str], str | None]

    def identify(self, requirement_or_candidate: Requirement | Candidate) -> str:
        return requirement_or_candidate.name

    def get_preference(self, identifier: str, *_: Any, **__: Any) -> tuple[bool, str]:
        return identifier not in self.wanted, identifier

    def history(self, requirement: Requirement) -> History | None:
        registry = self.registries.get(requirement.registry)
        return registry.history(requirement.name) if registry else None

    def _offers(self, requirement: Requirement) -> list[Candidate]:
        name, registry, chain = requirement.name, requirement.registry, requirement.chain
        if registry == SHIPPED:
            version = self.shipped(name)
            return [Candidate(name, version, SHIPPED, None, chain)] if version else []
        history, locked = self.history(requirement), self.keep.get(name)
        if history is None:
            return []
        kept = locked.version if locked and locked.registry == registry else None
        # A yanked release stays usable where it is locked already, and nowhere else.
        versions = [
            r.version for r in history.newest_first() if r.yanked is None or r.version == kept
        ]
        versions.sort(key=lambda v: (v != kept, Version(v).is_prerelease))
        return [Candidate(name, version, registry, history, chain) for version in versions]

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Requirement]],
        incompatibilities: Mapping[str, Iterator[Candidate]],
    ) -> list[Candidate]:
        asked, refused = list(requirements[identifier]), set(incompatibilities[identifier])
        return [
            candidate
            for candidate in self._offers(asked[0])
            if candidate not in refused and all(self.is_satisfied_by(r, candidate) for r in asked)
        ]

    def is_satisfied_by(self, requirement: Requirement, candidate: Candidate) -> bool:
        return requirement.registry == candidate.registry and requirement.allows(candidate.version)

    def get_dependencies(self, candidate: Candidate) -> Iterable[Requirement]:
        release = candidate.release
        chain = (*candidate.chain, f"{candidate.name} {candidate.version}")
        for name, versions in release.dependencies.items() if release else ():
            registry = candidate.registry
            if self.registries[registry].history(name) is None:
                if name in self.wanted:
                    registry = self.wanted[name].registry
                elif self.shipped(name):
                    registry = SHIPPED
            yield Requirement(name, versions, registry, chain)

    def explain(self, causes: Sequence[Requirement]) -> RimmError:
        name = causes[0].name
        lines = {
            f"  {' -> '.join(r.chain)} needs {r.name} {r.range or '(any version)'} "
            f"from {r.registry}": None
            for r in causes
        }
        own = [r for r in causes if r.name == name]
        history = self.history(own[0])
        if len({r.registry for r in own}) > 1:
            cause = f"{name} is needed from two different registries"
            cure = "A name means one pack in a project. Remove one of the packs that lead here."
        elif history is None and own[0].registry != SHIPPED:
            cause = f"the registry {own[0].registry} has no pack {name}"
            cure = "Look for it with `rimm search`. If it is in another registry, add it first."
        else:
            cause = f"no version of {name} meets every need"
            versions = [
                r.version if r.yanked is None else f"{r.version} (yanked: {r.yanked})"
                for r in (history.newest_first() if history else ())
            ] or [str(self.shipped(name))]
            cure = f"Widen a range, or remove a pack. Versions: {', '.join(versions[:20])}."
        return RimmError("\n".join([f"{cause}:", *lines]), cure)


def resolve(
    wanted: Mapping[str, Want],
    registries: Mapping[str, Releases],
    keep: Mapping[str, Locked],
    shipped: Callable[[str], str | None],
    asker: str = "this project",
) -> dict[str, Candidate]:
    """The newest versions that fit, except that those in `keep` stay wherever they can.

    `shipped` gives the version of a pack that comes with rimmkit. Such a pack meets a dependency
    that the registry lacks, and is left out of the result.
    """
    provider = _Provider(wanted, registries, keep, shipped)
    roots = [Requirement(name, w.range, w.registry, (asker,)) for name, w in wanted.items()]
    try:
        result = resolvelib.Resolver(provider, resolvelib.BaseReporter()).resolve(
            roots, _MAX_ROUNDS
        )
    except resolvelib.ResolutionImpossible as error:
        raise provider.explain([cause.requirement for cause in error.causes]) from None
    except resolvelib.ResolutionTooDeep:
        raise RimmError(
            f"no set of versions was found within the limit of {_MAX_ROUNDS:,} steps",
            "Narrow the ranges of the packs that you add.",
        ) from None
    return {name: c for name, c in sorted(result.mapping.items()) if c.history}

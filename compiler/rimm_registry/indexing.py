"""Reads a published pack together with what it imports, and finds the words to search it by."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from rimm_compiler.pack import Pack, shipped_pack
from rimm_dsl.errors import RimmError
from rimm_registry.contents import Contents, open_release
from rimm_registry.models import Entry, History, Release, parse_range
from rimm_registry.overview import UNKNOWN, Overview, overview

MAX_TERMS = 2000
MAX_TERM_LENGTH = 128


class Shelf(Protocol):
    """A registry, whether in the operator's folder or seen through a client."""

    def history(self, name: str) -> History | None: ...

    def archive(self, name: str, release: Release) -> bytes: ...


def opened(shelf: Shelf, history: History, release: Release) -> Contents:
    return open_release(history, release, shelf.archive(history.name, release))


def dependencies(shelf: Shelf, contents: Contents) -> dict[str, Contents]:
    """The newest usable release of each pack that this one needs, directly or through another.

    It is for describing a pack, so one that is absent or refused is only left out.
    """
    found, seen = {}, {contents.name}
    pending = list(contents.summary.dependencies.items())
    for name, wanted in pending:
        if name in seen:
            continue
        seen.add(name)
        with suppress(RimmError):
            history, allowed = shelf.history(name), parse_range(wanted)
            for release in history.newest_first() if history else ():
                if history and not release.flaw and allowed.contains(release.version, True):
                    found[name] = opened(shelf, history, release)
                    pending += release.dependencies.items()
                    break
    return found


def overview_of(contents: Contents, needed: dict[str, Contents]) -> Overview:
    def resolve(name: str) -> Pack | None:
        found = needed.get(name)
        return found.pack() if found and found.kind == "pack" else shipped_pack(name)

    return Overview([], [], [], set()) if contents.plugin else overview(contents.pack(), resolve)


def terms_of(found: Overview) -> tuple[str, ...]:
    """Its tags, which name techniques, then its Checks and triggers, then its kernel symbols."""
    rules = [*found.checks, *found.triggers]
    tags = sorted({tag for rule in rules for tag in rule.about["tags"]})
    names = [rule.name for rule in rules if rule.name != UNKNOWN]
    terms = dict.fromkeys([*tags, *names, *sorted(f"@{name}" for name in found.symbols)])
    return tuple(term[:MAX_TERM_LENGTH] for term in terms)[:MAX_TERMS]


def search_terms(
    shelf: Shelf, history: History, added: Mapping[str, Contents]
) -> tuple[str, ...] | None:
    """Those of the release that is shown. `added` has the versions that `shelf` lacks as yet.

    An archive that cannot be opened gives None, so that it can still be yanked.
    """
    release = history.current()
    try:
        contents = added.get(release.version) or opened(shelf, history, release)
    except RimmError:
        return None
    return terms_of(overview_of(contents, dependencies(shelf, contents)))


def with_terms(shelf: Shelf, entry: Entry) -> Entry:
    """An entry that an earlier rimmkit wrote has no terms, and gains them here."""
    with suppress(RimmError):
        if entry.terms is None and (history := shelf.history(entry.name)):
            return entry.model_copy(update={"terms": search_terms(shelf, history, {})})
    return entry

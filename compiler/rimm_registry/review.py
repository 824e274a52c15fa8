"""Reviewing a submission: its signature and names, what it changes, its lints and its tests."""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rimm_dsl.errors import RimmError
from rimm_registry.admission import Edit, admit, edits_of, examine
from rimm_registry.archive import Files
from rimm_registry.change import editing
from rimm_registry.checking import Workbench
from rimm_registry.compatibility import require_compatible
from rimm_registry.contents import Contents
from rimm_registry.diffing import Difference
from rimm_registry.prospect import Prospect, predecessor
from rimm_registry.repository import Repository
from rimm_registry.roots import role_of
from rimm_registry.submission import Submission, pending


@dataclass
class Review:
    publisher: str
    changes: list[str] = field(default_factory=list)
    diff: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    tested: dict[tuple[str, str], tuple[str, ...]] = field(default_factory=dict)

    def to_json(self) -> dict[str, object]:
        tested = {f"{name}@{version}": kernels for (name, version), kernels in self.tested.items()}
        return asdict(self) | {"tested": tested}


def _diff(before: Files, after: Files, name: str) -> Iterator[str]:
    for path in sorted({*before, *after}):
        old, new = before.get(path, b""), after.get(path, b"")
        if old != new and b"\0" in old + new:
            yield f"Binary file {name}/{path} differs"
        elif old != new:
            was, now = (content.decode(errors="replace").split("\n") for content in (old, new))
            yield from difflib.unified_diff(
                was, now, f"a/{name}/{path}", f"b/{name}/{path}", lineterm=""
            )


def _differences(old: Contents | None, new: Contents, found: list[Difference]) -> Iterator[str]:
    yield from (f"  {difference.line}" for difference in found)
    for key in ("maturity", "license", "kernels") if old else ():
        if old and (was := getattr(old.summary, key)) != (becomes := getattr(new.summary, key)):
            yield f"  changes {key} from {was} to {becomes}"
    if new.kind == "plugin":
        yield f"  {new.disclosure()}"


def _describe(prospect: Prospect, edit: Edit, review: Review) -> None:
    before, after = edit.before, edit.after
    for release in reversed(after.newest_first()):
        if new := edit.added.get(release.version):
            previous = predecessor(after, release.version)
            old = prospect.open(after, previous) if previous else None
            since = f"after {previous.version}" if previous else f"new {after.kind}"
            review.changes.append(f"{after.name} {release.version} ({since})")
            review.changes += _differences(old, new, prospect.changes(after, new))
            review.diff += _diff(old.files if old else {}, new.files, after.name)
        was = before and before.find(release.version)
        if release.yanked != (was.yanked if was else None):
            state = "no longer yanked" if release.yanked is None else f"yanked: {release.yanked}"
            review.changes.append(f"{after.name} {release.version} is {state}")
    if after.deprecated != (before.deprecated if before else None):
        state = "supported again" if after.deprecated is None else f"deprecated: {after.deprecated}"
        review.changes.append(f"{after.name} is {state}")


def describe(repository: Repository, submission: Submission) -> Review:
    """What a submission changes, whoever has signed it so far."""
    review = Review(submission.publisher)
    for edit in edits_of(repository, submission):
        _describe(Prospect(repository, submission), edit, review)
    return review


def _try_out(
    contents: Contents,
    available: dict[str, Contents],
    bench: Workbench,
    run_tests: bool,
    found: Review,
) -> None:
    name, version = contents.name, contents.summary.version
    remarks = found.problems if contents.summary.maturity == "stable" else found.warnings
    bench = bench.with_listed_kernels(contents) if run_tests else bench
    remarks += (str(lint).rstrip() for lint in bench.require_compiles(contents, available))
    if run_tests and contents.kind == "pack":
        found.tested[name, version] = bench.require_tests_pass(contents, available)
        if not found.tested[name, version]:
            remarks.append(f"{name} {version} is untested: it has no test, or lists no kernel")


@contextmanager
def _noting_problems(found: Review) -> Iterator[None]:
    try:
        yield
    except RimmError as error:
        found.problems.append(str(error))


def _review(
    repository: Repository, path: Path, bench: Workbench, run_tests: bool
) -> tuple[Review, Submission | None, list[Edit]]:
    found = Review(path.name)
    try:
        submission = Submission.load(path)
        edits = examine(repository, submission)
    except RimmError as error:
        found.problems.append(str(error))
        return found, None, []
    if not edits:
        found.changes.append(f"signs again: {', '.join(repository.names(submission.publisher))}")
    prospect = Prospect(repository, submission)
    for edit in edits:
        with _noting_problems(found):
            _describe(prospect, edit, found)
        for contents in edit.added.values():
            with _noting_problems(found):
                available, plugins = (
                    prospect.dependencies_of(contents),
                    prospect.plugins_of(contents),
                )
                found.warnings += require_compatible(prospect, contents, available | plugins)
                _try_out(contents, available, bench, run_tests, found)
    return found, submission, edits


def review(
    folder: Path, paths: Sequence[Path], bench: Workbench, run_tests: bool = True
) -> list[Review]:
    """Needs no key, changes nothing, and runs none of a contributor's code on this computer."""
    repository = Repository(folder)
    return [_review(repository, path, bench, run_tests)[0] for path in paths or pending(folder)]


def accept(
    folder: Path,
    paths: Sequence[Path],
    bench: Workbench,
    run_tests: bool = True,
    keys: Sequence[Path] = (),
) -> Iterator[Review]:
    """Review each submission, and admit those that pass."""
    for path in paths or pending(folder):
        with editing(folder) as repository:
            if _already_admitted(repository, path):
                found, submission = (
                    Review(path.name, ["was accepted before"]),
                    Submission.load(path),
                )
            else:
                found, loaded, edits = _review(repository, path, bench, run_tests)
                if loaded and not found.problems:
                    submission = loaded
                    admit(repository, repository.keyring(keys), submission, edits, found.tested)
            if not found.problems and path.resolve() in [p.resolve() for p in pending(folder)]:
                submission.discard()
        yield found


def _already_admitted(repository: Repository, path: Path) -> bool:
    try:
        submission = Submission.load(path)
    except RimmError:
        return False
    return submission.metadata == repository.role(role_of(submission.publisher))

"""Reviewing a submission: its signature and names, what it changes, its lints and its tests."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from packaging.version import Version

from rimm_dsl.errors import RimmError
from rimm_registry.admission import Edit, admit, edits_of, examine
from rimm_registry.archive import Files
from rimm_registry.change import editing
from rimm_registry.checking import Workbench
from rimm_registry.contents import Contents, identify, open_release, shipped_version
from rimm_registry.installed import locked_pack
from rimm_registry.lock import Want
from rimm_registry.models import History, Release
from rimm_registry.outline import outline
from rimm_registry.repository import Repository
from rimm_registry.resolver import resolve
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


@dataclass(frozen=True)
class _Prospect:
    """The registry as it will be once a submission is accepted."""

    repository: Repository
    submission: Submission

    def history(self, name: str) -> History | None:
        return self.submission.history(self.repository, name)

    def open(self, history: History, release: Release) -> Contents:
        published = self.repository.history(history.name)
        store = (
            self.repository if published and published.find(release.version) else self.submission
        )
        return open_release(history, release, store.archive(history.name, release))


def dependencies_of(
    contents: Contents, repository: Repository, submission: Submission, local: bool = False
) -> dict[str, Contents]:
    """What a consumer would get with `contents`.

    With `local`, the author's locked packs stand in for those that live in another registry.
    """
    prospect, here = _Prospect(repository, submission), repository.anchor.name
    found: dict[str, Contents] = {}

    def elsewhere(name: str) -> str | None:
        pack = locked_pack(name, contents.folder) if local else None
        if pack and name not in found:
            found[name] = identify(pack.files, pack.folder)
            for dependency in found[name].summary.dependencies:
                elsewhere(dependency)
        return pack.version if pack else shipped_version(name)

    wanted = {contents.name: Want(registry=here, range=f"==={contents.summary.version}")}
    for name, chosen in resolve(wanted, {here: prospect}, {}, elsewhere, "a consumer").items():
        assert chosen.history and chosen.release
        found[name] = prospect.open(chosen.history, chosen.release)
    return found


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


def _differences(old: Contents | None, new: Contents) -> Iterator[str]:
    def facts(contents: Contents | None) -> dict[str, str]:
        if contents is None:
            return {}
        summary = contents.summary
        blocks = {f"{block.kind} {block.name}": block.text for block in outline(contents.files)}
        needs = {f"dependency {name}": text for name, text in summary.dependencies.items()}
        return blocks | needs

    before, after = facts(old), facts(new)
    for what in {**after, **before}:
        if before.get(what) != after.get(what):
            verb = "adds" if what not in before else "changes" if what in after else "removes"
            yield f"  {verb} {what}"
    for key in ("maturity", "license", "kernels") if old else ():
        if old and (was := getattr(old.summary, key)) != (becomes := getattr(new.summary, key)):
            yield f"  changes {key} from {was} to {becomes}"
    if new.kind == "plugin":
        yield f"  {new.disclosure()}"


def _describe(prospect: _Prospect, edit: Edit, review: Review) -> None:
    before, after = edit.before, edit.after
    for release in reversed(after.newest_first()):
        if new := edit.added.get(release.version):
            earlier = (
                r for r in after.newest_first() if Version(r.version) < Version(release.version)
            )
            previous = next(earlier, None)
            old = prospect.open(after, previous) if previous else None
            since = f"after {previous.version}" if previous else f"new {after.kind}"
            review.changes += [f"{after.name} {release.version} ({since})", *_differences(old, new)]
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
        _describe(_Prospect(repository, submission), edit, review)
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
    for edit in edits:
        _describe(_Prospect(repository, submission), edit, found)
        for contents in edit.added.values():
            try:
                available = dependencies_of(contents, repository, submission)
                _try_out(contents, available, bench, run_tests, found)
            except RimmError as error:
                found.problems.append(str(error))
    return found, submission, edits


def review(
    folder: Path, paths: Sequence[Path], bench: Workbench, run_tests: bool = True
) -> list[Review]:
    """Needs no key, changes nothing, and runs none of a contributor's code."""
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

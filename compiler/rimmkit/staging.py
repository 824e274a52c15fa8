"""Parts a Bundle's tests by the scenes that they need, and joins their results again."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rimm_compiler import plan
from rimm_compiler.bundle import Bundle
from rimm_lab.scenes import Scene
from rimmkit.testing_report import DrilledCheck, KernelTests, PackTest

# Of what the automatic drills of a Check came to in several scenes, the last of these counts.
_DRILL_RANKS = ("skipped", "passed", "error", "failed")
_UNKNOWN = "it is given something that this release does not know: upgrade rimmkit"


@dataclass(frozen=True)
class Stage:
    """The tests that share a scene."""

    scene: Scene
    tests: list[plan.Test]

    def chosen(self, whole: plan.Plan, only: Sequence[str]) -> list[str]:
        """The names of its tests, and of the Checks to make automatic drills for in this scene."""
        outcomes = (outcome for test in self.tests for outcome in test.expect)
        checks = [whole.checks[x.check].name for x in outcomes if isinstance(x, plan.CheckOutcome)]
        return [*(test.name for test in self.tests), *(x for x in checks if not only or x in only)]

    def as_set(self) -> list[plan.Test]:
        """Its tests once the scene is set. The runtime still makes sure of their modules."""
        modules = tuple(given for given in self.scene.givens if given.module)
        return [test.model_copy(update={"given": modules}) for test in self.tests]

    def failed(self, reason: str) -> list[PackTest]:
        return [
            PackTest(pack=x.pack, name=x.name, status="error", reason=reason, seconds=0, changes=[])
            for x in self.tests
        ]


def parted(
    bundle: Bundle, only: Sequence[str], is_live: bool, refusal: str
) -> tuple[list[plan.Test], list[Stage]]:
    """The tests that need no stage, and the stages. With a `refusal`, their tests are skipped."""
    rest: list[plan.Test] = []
    stages: dict[Scene, Stage] = {}
    for test in bundle.typed_plan.tests:
        is_chosen = not only or any(part in test.name for part in only)
        if plan.Given() in test.given:
            rest.append(test.model_copy(update={"skipped": _UNKNOWN, "snapshot_only": False}))
        elif not is_chosen or not test.has_scene:
            rest.append(test)
        elif is_live and test.snapshot_only:
            rest.append(test.model_copy(update={"given": ()}))  # The runtime says why it skips it.
        elif refusal:
            rest.append(test.model_copy(update={"skipped": refusal, "snapshot_only": False}))
        else:
            scene = Scene.of(test, bundle)
            stages.setdefault(scene, Stage(scene, [])).tests.append(test)
    return rest, list(stages.values())


@contextmanager
def with_tests(path: Path, bundle: Bundle, tests: Sequence[plan.Test]) -> Iterator[Path]:
    """A file of the Bundle at `path`, with these tests in place of its own."""
    if tuple(tests) == bundle.typed_plan.tests:
        yield path
        return
    part = Bundle(bundle.plan | {"tests": [test.to_json() for test in tests]}, bundle.sections)
    with tempfile.NamedTemporaryFile(suffix=".bundle") as file:
        file.write(part.to_bytes())
        file.flush()
        yield Path(file.name)


def joined(first: KernelTests, more: KernelTests) -> KernelTests:
    drills: dict[tuple[str, str], DrilledCheck] = {}
    for check in (*first.drills, *more.drills):
        other = drills.get((check.pack, check.name), check)
        drills[check.pack, check.name] = max(
            other, check, key=lambda x: _DRILL_RANKS.index(x.status)
        )
    return first.model_copy(
        update={
            "node": first.node or more.node,
            "tests": [*first.tests, *more.tests],
            "drills": list(drills.values()),
            "uncovered": [check for check in first.uncovered if check in more.uncovered],
        }
    )

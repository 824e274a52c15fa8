"""Which errors spoil only the Check, trigger or test that they are in.

A kernel may lack what one Check needs. That Check then enters the Bundle as an `error`, and the
rest of its pack runs. An error that shows even without a kernel is a mistake in the pack, and no
Bundle follows from one, unless it is in a test.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath
from typing import Literal

from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Diagnostic, SourceError

# A trigger counts as a `check`, since a scan needs both.
Part = Literal["let", "check", "test"]

_CURE = "a newer release of the pack may fit this kernel"


class BadInput(SourceError):
    """A file that the operator named is at fault. That is no kernel's doing, so it stops all."""


class Faults:
    """The errors of one compilation, each with the parts of the packs that met it."""

    def __init__(self) -> None:
        self._open: list[tuple[Part, list[Diagnostic]]] = []
        self._parts: dict[Diagnostic, set[Part]] = {}

    @contextmanager
    def of(self, part: Part) -> Iterator[list[Diagnostic]]:
        """Collects the errors that are reported inside, less those of a part within it."""
        self._open.append((part, []))
        try:
            yield self._open[-1][1]
        finally:
            self._open.pop()

    def note(self, error: Diagnostic) -> None:
        if self._open:
            part, errors = self._open[-1]
            errors.append(error)
            self._parts.setdefault(error, set()).add(part)

    def weigh(
        self, diagnostics: Iterable[Diagnostic], without_kernel: Iterable[Diagnostic]
    ) -> tuple[list[Diagnostic], bool]:
        """The diagnostics to show, and whether they still allow a Bundle."""
        mistakes = set(map(_identity, without_kernel))
        shown, is_runnable = [], True
        for found in diagnostics:
            parts, is_mistake = self._parts.get(found, set()), _identity(found) in mistakes
            if "test" in parts and "check" not in parts:
                found = found if is_mistake else _as_warning(found)
            elif found.severity == "error" and (is_mistake or not parts):
                is_runnable = False
            shown.append(found)
        return shown, is_runnable


def _identity(found: Diagnostic) -> tuple[str, int, Code]:
    return found.span.source.name, found.span.start, found.code


def _as_warning(error: Diagnostic) -> Diagnostic:
    message = f"a test cannot run on this kernel: {error.message}"
    return replace(error, code=Code.TEST_DOES_NOT_FIT, message=message)


def reason(error: Diagnostic) -> str:
    """What a scan says of a Check with this error: the cause, the place and the cure."""
    source = error.span.source
    place = f"{PurePath(source.name).name}:{source.position(error.span.start)[0]}"
    return "; ".join([f"{error.message} ({place})", *error.help.splitlines(), _CURE])

"""The values that a call passes to a primitive."""

from dataclasses import dataclass

from rimm_dsl.errors import RimmError
from rimm_dsl.words import AnyStep, Expr, Word

WORD = 1 << 64
# The runtime reads JSON that is nested less than 128 deep, and a step lies a few levels down.
_MAX_SUM_DEPTH = 120


class EmptyValue(ValueError):
    """A range or a list that holds nothing, so that measuring it would prove nothing."""


class ArgumentError(RimmError):
    """A value that a primitive cannot take. `parameter` says which, for the diagnostic's span."""

    def __init__(self, parameter: str, cause: str, cure: str = "", is_empty: bool = False) -> None:
        super().__init__(cause, cure)
        self.parameter = parameter
        self.is_empty = is_empty


@dataclass(frozen=True)
class Range:
    """`length` bytes from `start`; with `each`, one such range for each record of that step."""

    start: Word
    length: Word
    each: AnyStep | None = None


def add(left: Word, right: Word) -> Word:
    """The sum as it is written. Merging its constants would change Checks' fingerprints."""
    if isinstance(left, int) and isinstance(right, int):
        return (left + right) % WORD
    if left == 0 or right == 0:
        return left or right
    return Expr("add", left, right, max_depth=_MAX_SUM_DEPTH)

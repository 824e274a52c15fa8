"""The values that a call passes to a primitive, and the Task bytes that they are written to."""

from dataclasses import dataclass, field
from typing import Any

from rimm_dsl.errors import RimmError

# A Bundle expression: a number, or a list such as ["add", ["base"], 16].
Expression = int | list[Any]

WORD = 1 << 64


class ArgumentError(RimmError):
    """A value that a primitive cannot take. `parameter` says which, for the diagnostic's span."""

    def __init__(self, parameter: str, cause: str, cure: str = "") -> None:
        super().__init__(cause, cure)
        self.parameter = parameter


@dataclass(frozen=True)
class Range:
    """`length` bytes from `start`; with `each`, one such range for each record of that step."""

    start: Expression
    length: Expression
    each: int | None = None


def add(left: Expression, right: Expression) -> Expression:
    if isinstance(left, int) and isinstance(right, int):
        return (left + right) % WORD
    if left == 0 or right == 0:
        return left or right
    return ["add", left, right]


@dataclass
class Encoder:
    """The parameters and data of one Task template, as they are being written."""

    span: Range | None = None
    parameters: bytearray = field(default_factory=bytearray)
    relocations: list[dict[str, Any]] = field(default_factory=list)
    data: list[dict[str, Any]] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)  # left by one parameter for a later one

    def number(self, value: Expression, width: int) -> None:
        """Append an integer, or room for one that is only known at scan time."""
        if not isinstance(value, int):
            self.relocations.append(
                {"offset": len(self.parameters), "width": width, "value": value}
            )
            value = 0
        self.parameters += value.to_bytes(width, "little")

    def table(self, parts: list[dict[str, Any]]) -> None:
        """Append Bundle data parts to the Task's table, and their size to its parameters."""
        size: Expression = 0
        for part in parts:
            if "bytes" in part:
                size = add(size, len(part["bytes"]) // 2)
            elif "each" in part:
                size = add(size, ["mul", ["count", part["each"]], 8 * len(part["words"])])
            else:
                size = add(size, 8 * len(part["words"]))
        self.number(size, 4)
        self.data += parts

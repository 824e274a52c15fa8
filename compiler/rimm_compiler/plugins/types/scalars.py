"""Numbers, flags, choices and short strings."""

from dataclasses import dataclass

from rimm_compiler.plugins.template import Encoder
from rimm_compiler.plugins.types.base import Options, ParameterType, Slot
from rimm_dsl.words import Expr


@dataclass
class Number(ParameterType):
    name: str
    width: int
    accepts: tuple[str, ...]
    doc: str
    options = ("min", "max")

    def slots(self, parameter: Options) -> tuple[Slot, ...]:
        return (Slot(width=self.width, low=parameter.min, high=parameter.max),)

    def encode(self, parameter: Options, value: object, out: Encoder) -> None:
        low = parameter.min or 0
        high = (1 << 8 * self.width) - 1
        if parameter.max is not None:
            high = min(high, parameter.max)
        if isinstance(value, bool) or not isinstance(value, int | Expr):
            raise ValueError("must be a number")
        if isinstance(value, int) and not low <= value <= high:
            raise ValueError(f"must be from {low} to {high}, not {value}")
        out.number(value, self.width)


class Boolean(ParameterType):
    name = "bool"
    doc = "`true` or `false`"
    accepts = ("boolean",)

    def slots(self, parameter: Options) -> tuple[Slot, ...]:
        return (Slot(width=1, high=1),)

    def encode(self, parameter: Options, value: object, out: Encoder) -> None:
        if not isinstance(value, bool):
            raise ValueError("must be true or false")
        out.number(int(value), 1)


class Choice(ParameterType):
    name = "enum"
    doc = "One of `choices`, written as a bare word. C gets a constant for each"
    accepts = ("register", "string")
    options = ("choices",)

    def slots(self, parameter: Options) -> tuple[Slot, ...]:
        return (Slot(width=1, high=len(parameter.choices) - 1),)

    def encode(self, parameter: Options, value: object, out: Encoder) -> None:
        if not isinstance(value, str) or value not in parameter.choices:
            raise ValueError(f"must be one of {', '.join(parameter.choices)}")
        out.number(parameter.choices.index(value), 1)


class String(ParameterType):
    name = "string"
    doc = "Text of at most `max` bytes (default 63). C gets a zero-terminated array"
    accepts = ("string",)
    options = ("max",)

    def slots(self, parameter: Options) -> tuple[Slot, ...]:
        return (Slot(width=(parameter.max or 63) + 1, text=True),)

    def encode(self, parameter: Options, value: object, out: Encoder) -> None:
        width = self.slots(parameter)[0].width
        if not isinstance(value, str) or "\0" in value or len(value.encode()) >= width:
            raise ValueError(f"must be a string of at most {width - 1} bytes, with no NUL")
        out.parameters += value.encode().ljust(width, b"\0")


TYPES = (
    *(
        Number(f"u{8 * width}", width, ("integer", "size"), f"An unsigned {8 * width}-bit number")
        for width in (1, 2, 4)
    ),
    Number("u64", 8, ("integer", "size", "address"), "An unsigned 64-bit number"),
    Number("size", 8, ("size", "integer"), "A number of bytes, such as `4KiB`"),
    Number("address", 8, ("address", "integer"), "An address, which follows the kernel base"),
    Boolean(),
    Choice(),
    String(),
)

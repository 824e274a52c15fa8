"""Types and fields of the kernel, as values."""

from dataclasses import dataclass, replace

from rimm_compiler.target import Field, Type
from rimm_compiler.walks.model import Walk
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Missing, SourceError, did_you_mean
from rimm_dsl.source import Span
from rimm_dsl.values import Deferred, Numeric, Value
from rimm_dsl.words import MAX_DEPTH, MAX_OPERATIONS, TooComplex


@dataclass(frozen=True)
class TypeValue(Value):
    """With `walk`, it stands for that walk's element, and not for the innermost of this type."""

    type_name = "type"
    name: str
    type: Type
    walk: Walk | None = None

    def member(self, name: str, span: Span) -> Value:
        return FieldValue(self, self.name, 0, self.type, self.type.size).member(name, span)

    def text(self) -> str:
        return self.name


class PerElement(Deferred):
    """What has a value for each element of a walk. An operator on it gives a formula."""

    def operate(self, operator: str, other: Value, span: Span) -> Value | None:
        return Formula(operator, (self, other))

    def reflected(self, operator: str, left: Value, span: Span) -> Value | None:
        is_range = isinstance(self, Formula) and self.operator == ".."
        return None if operator == "in" and not is_range else Formula(operator, (left, self))

    def unary(self, operator: str) -> Value | None:
        return Formula(operator, (self,))

    def choose(self, then: Value, otherwise: Value) -> Value:
        return Formula("if", (self, then, otherwise))


class Formula(PerElement):
    """Fields under an operator, such as `module.name == "dummy"`. A walk gives it its meaning."""

    type_name = "formula"

    def __init__(self, operator: str, operands: tuple[Value, ...]) -> None:
        self.operator, self.operands = operator, operands
        inner = [operand for operand in operands if isinstance(operand, Formula)]
        self.size: int = 1 + sum(part.size for part in inner)
        self.depth: int = 1 + max((part.depth for part in inner), default=0)
        if self.size > MAX_OPERATIONS or self.depth > MAX_DEPTH:
            raise TooComplex


@dataclass(frozen=True)
class FieldValue(PerElement):
    """A part of `owner`, such as `module.mem[0].base`.

    A path may lead through pointers. `hops` are then the offsets of those pointers, each in the
    object before it, and `offset` is in the last object. `mask` is set for a bitfield, whose value
    is `(unit & mask) >> shift`, and by `field & mask`.
    """

    type_name = "field"
    owner: TypeValue
    path: str
    offset: int
    type: Type
    size: int
    hops: tuple[int, ...] = ()
    mask: int | None = None
    shift: int = 0

    def member(self, name: str, span: Span) -> Value:
        holder, offset, hops = self.type, self.offset, self.hops
        if holder.kind == "pointer" and holder.target is not None:
            holder, offset, hops = holder.target, 0, (*hops, offset)
        found: Field | None = holder.member(name) if holder.kind in ("struct", "union") else None
        if found is None:
            names = [member.name for member in holder.members]
            guard = f"if only some kernels have it, add `when has({self.path}.{name})`"
            layout = f"`rimm target` shows the layout of `{holder}`"
            help = did_you_mean(name, names, f"{guard}\n{layout}")
            message = f"`{self.path}` has no field `{name}` in this kernel"
            raise Missing(Code.MISSING_TYPE, message, span, help=help)
        mask = ((1 << found.bit_size) - 1) << found.bit_offset if found.bit_size else None
        path, offset = f"{self.path}.{name}", offset + found.offset
        return FieldValue(
            self.owner, path, offset, found.type, found.size, hops, mask, found.bit_offset
        )

    def index(self, position: int, span: Span) -> Value:
        element = self.type.target
        if self.type.kind != "array" or element is None:
            raise Missing(Code.MISSING_TYPE, f"`{self.path}` is not an array in this kernel", span)
        if position < 0 or 0 < self.type.count <= position:
            message = f"`{self.path}` has {self.type.count} elements, and so no index {position}"
            raise Missing(Code.MISSING_TYPE, message, span)
        path, offset = f"{self.path}[{position}]", self.offset + position * element.size
        return FieldValue(self.owner, path, offset, element, element.size, self.hops)

    def operate(self, operator: str, other: Value, span: Span) -> Value | None:
        constant = other.word if isinstance(other, Numeric) else None
        if operator == "&" and isinstance(constant, int) and self.type.kind in ("int", "enum"):
            mask = constant << self.shift
            return replace(self, mask=mask if self.mask is None else mask & self.mask)
        return super().operate(operator, other, span)

    def text(self) -> str:
        return self.path

    def direct(self, span: Span) -> int:
        """The offset in `owner`, for a path that follows no pointer."""
        if self.hops:
            message = f"`{self.path}` leads through a pointer, so it has no offset"
            raise SourceError(Code.BAD_VALUE, message, span, help="follow it with `deref`")
        return self.offset

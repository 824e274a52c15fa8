"""A span that must hold given bytes: those of a file, of the image, or of a compile step."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rimm_compiler import plan
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.measurement import Measurement
from rimm_compiler.lowering.references import add_reference
from rimm_compiler.lowering.steps import Step
from rimm_compiler.target import Target
from rimm_dsl.words import MASK, Word, image_offset

_ROW = struct.Struct("<qQq")


class Moved(NamedTuple):
    """A number in the reference that moves with the kernel. `linked` is its value in the image."""

    offset: int
    linked: int
    size: Literal[4, 8] = 8
    backwards: bool = False


@dataclass(frozen=True)
class Reference:
    """A `pinned` one is right only for a kernel that runs where it was linked."""

    content: bytes
    moved: Sequence[Moved] = ()
    pinned: bool = False


def _moved_in(target: Target, start: int, length: int) -> Iterator[Moved]:
    tables = target.relocations
    kinds: Sequence[tuple[Literal[4, 8], bool]] = [(4, False), (4, True), (8, False)]
    for offsets, (size, backwards) in zip(
        (tables.add32, tables.subtract32, tables.add64), kinds, strict=True
    ):
        for at in offsets[(offsets > start - size) & (offsets < start + length)].tolist():
            linked = int.from_bytes(target.read(target.link_base + at, size), "little")
            yield Moved(at - start, linked, size, backwards)


def image_bytes(call: Call, start: Word, length: Word) -> Reference:
    """What the kernel's image holds in a range, with the addresses in it that move."""
    target, offset = call.target, image_offset(start)
    if offset is None or not isinstance(length, int):
        help = "give a range between symbols of the kernel"
        raise call.error("", "the image cannot say what this range holds", help)
    content = target.read(target.link_base + offset, length)
    is_pinned = len(target.relocations.add64) == 0
    return Reference(content, list(_moved_in(target, offset, length)), is_pinned)


def comparing(
    call: Call, step: Step, reference: Reference | bytes, message: str = ""
) -> Measurement:
    """The span of `step` must hold `reference`. Its primitive gives a digest for each granule."""
    reference = reference if isinstance(reference, Reference) else Reference(bytes(reference))
    span, size = step.template.span, len(reference.content)
    if span is None or step.template.each is not None or not isinstance(span.length, int):
        help = "give one range, whose length does not depend on what a scan reads"
        raise call.error("", "a reference can be compared only with a range of its own size", help)
    if span.length != size:
        message = f"the range has {span.length:,} bytes, and the reference has {size:,}"
        raise call.error("", message, "give a range of the reference's size")
    rows = b"".join(
        _ROW.pack(x.offset, x.linked & MASK, -x.size if x.backwards else x.size)
        for x in reference.moved
    )
    judge = plan.BytesJudge(
        section=add_reference(call, "bytes", reference.content),
        moved=add_reference(call, "moved", rows) if rows else None,
        pinned=reference.pinned,
        message=message,
    )
    return Measurement(step, judge)

"""A system's recipe for being found in memory, and the probes that any x86 system can use."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from rimm_compiler import plan
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.steps import Step
from rimm_dsl.words import BASE, Word, apply

PAGE = 4096


@dataclass(frozen=True)
class Probe:
    name: str
    value: Word

    def entry(self, context: Context) -> plan.Probe:
        program = context.program()
        value = program.expression(self.value)
        return plan.Probe(name=self.name, value=value, steps=program.steps)


@dataclass(frozen=True)
class Identity:
    name: str
    step: Step
    digests: tuple[str, ...]

    def entry(self, context: Context) -> plan.Identity:
        steps = context.steps_to(self.step)
        return plan.Identity(name=self.name, steps=steps, digests=self.digests)


@dataclass(frozen=True)
class Recipe:
    """Its members are those of `plan.Locate`, with words and steps."""

    anchors: Sequence[Probe]
    align: int
    root: Probe
    identity: Sequence[Identity]
    fallback: Sequence[Identity] = ()
    starting: Probe | None = None
    banner: plan.Banner | None = None
    search: plan.Search | None = None
    cpu_number: Probe | None = None
    guests: Probe | None = None
    start_mark: Probe | None = None

    def entry(self, context: Context) -> plan.Locate:
        return plan.Locate(
            anchors=tuple(anchor.entry(context) for anchor in self.anchors),
            align=self.align,
            root=self.root.entry(context),
            identity=tuple(identity.entry(context) for identity in self.identity),
            fallback=tuple(identity.entry(context) for identity in self.fallback),
            starting=self.starting.entry(context) if self.starting else None,
            banner=self.banner,
            search=self.search,
            cpu_number=self.cpu_number.entry(context) if self.cpu_number else None,
            guests=self.guests.entry(context) if self.guests else None,
            start_mark=self.start_mark.entry(context) if self.start_mark else None,
        )


def gate_handler(context: Context, vector: int) -> Word:
    """Where a gate of the CPU's IDT leads. Isolated page tables map the IDT too."""
    gate = context.step("register", name="idtr").word() + 16 * vector
    low, high = (context.step("value", at=gate + n).having(root="cpu").word() for n in (0, 8))
    middle = apply("shl", apply("shr", low, 48), 16)
    return (low & 0xFFFF) | middle | apply("shl", high, 32)


def image_bytes(context: Context, name: str, address: int, length: int) -> Identity:
    """A probe that the image's bytes at the link-time `address` are in memory."""
    target, end = context.target, address + length
    cuts = [address, *range((address // PAGE + 1) * PAGE, end, PAGE), end]
    pieces = (target.read(a, b - a) for a, b in pairwise(cuts))
    step = context.step("memory", at=BASE + (address - target.link_base), length=length)
    return Identity(name, step, tuple(hashlib.sha256(piece).hexdigest() for piece in pieces))

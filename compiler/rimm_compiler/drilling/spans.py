"""Drills for the primitives that measure a range of addresses."""

from collections.abc import Iterator
from dataclasses import replace

from rimm_compiler import plan
from rimm_compiler.drilling.edits import flip, number, write
from rimm_compiler.drilling.state import FRAME_BITS
from rimm_compiler.lowering.changes import Change, Memory, Page
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.drills import Drill
from rimm_compiler.lowering.steps import Step
from rimm_compiler.plugins import Range
from rimm_compiler.plugins.template import Words
from rimm_dsl.words import BASE, GIVEN, apply, choose

_WRITABLE, _NO_EXECUTE = 1 << 1, 1 << 63
_PAGE, _FRAME = 4096, (1 << 52) - 4096
_GATES, _GATE_SIZE, _DESCRIPTOR_SIZE = 256, 16, 8
_LARGEST_LIMIT = 0xFFFF


def _ignored(step: Step) -> list[Range]:
    """The ranges of a step whose only table is `ignore`."""
    parts = step.template.data if "ignore" in step.arguments else ()
    return [Range(x.words[0], x.words[1], x.each) for x in parts if isinstance(x, Words)]


def _over_span(step: Step, name: str) -> Drill:
    return Drill(name, [], each=step.template.each, span=step.template.span)


def _flips(step: Step) -> list[list[Change]]:
    reads = step.plugin.manifest.plugin.reads
    is_physical = "physical" in reads and "virtual" not in reads
    place = Memory(GIVEN, space="physical" if is_physical else "memory")
    return [[Change(place, xor=bits)] for bits in (0x01, 0xFF)]


def digests(_: Context, step: Step) -> Iterator[Drill]:
    yield replace(_over_span(step, "a byte"), ways=_flips(step), spare=_ignored(step), sure=True)


def any_span(_: Context, step: Step) -> Iterator[Drill]:
    """A plugin may look at only a part of each granule, and may allow what it finds there."""
    granule = step.template.granule or plan.DEFAULT_GRANULE
    yield replace(_over_span(step, "a granule's first byte"), ways=_flips(step), unit=granule)


def mapping(_: Context, step: Step) -> Iterator[Drill]:
    def drill(name: str, *changes: Change, sure: bool = True) -> Drill:
        ways = [[change] for change in changes]
        return replace(
            _over_span(step, name), ways=ways, spare=_ignored(step), mapped=True, sure=sure
        )

    page = Page(GIVEN)
    writable, executable = step.argument("writable"), step.argument("executable")
    if not writable:
        yield drill("a writable page", Change(page, set=_WRITABLE))
    if not executable:
        yield drill("an executable page", Change(page, clear=_NO_EXECUTE))
    if writable and executable and not step.argument("writable_code"):
        yield drill("a page of writable code", Change(page, set=_WRITABLE, clear=_NO_EXECUTE))
    if step.argument("contiguous"):
        # A range within one large page stays in one piece wherever that page is.
        yield drill("a moved page", *(Change(page, xor=bit) for bit in FRAME_BITS), sure=False)


def aliases(context: Context, step: Step) -> Iterator[Drill]:
    """The image's code is read-only, and its data is not. Its last pages will not do as data,
    since boot gives them back, and they may then be anything."""
    start, target = context.step("rimm.translate", at=BASE).word(), context.target
    if step.argument("of") == "code":
        data = next((s for s in target.sections if target.is_writable(s.address, s.end)), None)
        if data is None:
            return
        frame = (start + (data.address - target.link_base)) & _FRAME
        name, change = (
            "code with a writable alias",
            Change(Page(GIVEN), _FRAME | _NO_EXECUTE, frame),
        )
    else:
        name, change = "a writable alias of code", Change(Page(GIVEN), _FRAME, start | _WRITABLE)
    yield replace(_over_span(step, name), ways=[[change]], spare=_ignored(step), mapped=True)


def exposed(context: Context, step: Step) -> Iterator[Drill]:
    """Each entry is given a copy of the last one of the table before, which maps the kernel."""
    tables = number(step, "tables")
    kernel = context.step("rimm.value", at=tables - 8).word()
    for which, index in (("first", 256), ("middle", 384), ("last", 511)):
        yield Drill(
            f"the {which} entry of the kernel's half", [[write(tables + 8 * index, kernel)]]
        )


def table(context: Context, step: Step) -> Iterator[Drill]:
    name = step.argument("name")
    register = context.step("rimm.register", name=name)
    unit = _GATE_SIZE if name == "idtr" else _DESCRIPTOR_SIZE
    # Not every processor saves the limit, so it is asked for only if nothing else gives the end.
    length = number(step, "length")
    if name == "idtr" or not isinstance(length, int) or length > _LARGEST_LIMIT:
        most = _GATES * unit if name == "idtr" else (register.word(1) & _LARGEST_LIMIT) + 1
        length = choose(apply("lt", most, length), most, length)
    spare = [replace(part, start=register.word() + part.start) for part in _ignored(step)]
    span = Range(register.word(), length)
    yield Drill("an entry", [[flip(GIVEN)]], span=span, spare=spare, unit=unit)

"""The limits of a scan, where the compiler can tell that a Check or a trigger will pass one."""

from rimm_compiler import plan
from rimm_compiler.lowering.steps import Step
from rimm_dsl import words
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError
from rimm_dsl.source import Span

# The runtime gives a measurement up when it holds 2^20 records.
MAX_GRANULES = (1 << 20) - 1
MAX_GRANULE_BYTES = 1 << 20
# A Bin of 64 KiB, less its frame, seal and signature, and one Task's header and cursor.
MAX_TASK_BYTES = 65536 - 112 - 1088
# The runtime reads JSON that is nested 127 deep, and each `and` or `or` takes two levels.
MAX_DETECT_DEPTH = 60


def require_runnable(step: Step, span: Span) -> None:
    template = step.template
    table = (
        len(part) if isinstance(part, bytes) else 8 * len(part.words) * (part.each is None)
        for part in template.data
    )
    if (size := len(template.parameters) + sum(table)) > MAX_TASK_BYTES:
        message = f"these arguments take {size:,} bytes, and the limit is {MAX_TASK_BYTES:,}"
        help = "shorten the lists, or share them out among several Checks"
        raise SourceError(Code.LIMIT, message, span, help=help)
    granule = template.granule or plan.DEFAULT_GRANULE
    if (count := _granules(step, granule)) > MAX_GRANULES:
        message = f"this range has {count:,} granules, and the limit is {MAX_GRANULES:,}"
        help = "share it out among several Checks"
        while _granules(step, granule) > MAX_GRANULES:
            granule *= 2
        if granule <= MAX_GRANULE_BYTES:
            help = f"write `granule {granule}` or more, or {help}"
        raise SourceError(Code.LIMIT, message, span, help=help)


def _granules(step: Step, granule: int) -> int:
    """The fewest that its span can touch. They lie at multiples of their size."""
    span = step.template.span
    if not span or not step.template.split or not isinstance(span.length, int):
        return 0
    start = span.start if isinstance(span.start, int) else words.image_offset(span.start) or 0
    return (start % granule + span.length + granule - 1) // granule


def require_shallow(detect: plan.Detect, span: Span) -> None:
    if _depth(detect) > MAX_DETECT_DEPTH:
        message = f"`and` and `or` are nested deeper than the limit of {MAX_DETECT_DEPTH}"
        raise SourceError(Code.LIMIT, message, span, help="split it into several triggers")


def _depth(detect: plan.Detect) -> int:
    if isinstance(detect, plan.DetectCheck):
        return 0
    return 1 + max(map(_depth, detect.parts), default=0)

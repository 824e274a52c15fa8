"""Warnings about what compiles, and is probably not what was meant."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

from rimm_compiler import plan
from rimm_compiler.bundle.cost import estimate
from rimm_compiler.lowering.checks import LoweredCheck
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.index import CheckIndex
from rimm_compiler.lowering.steps import Step
from rimm_compiler.lowering.units import Unit
from rimm_dsl import syntax
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Diagnostic, Label, SourceError
from rimm_dsl.source import Span
from rimm_dsl.words import image_offset

# How many times dearer a Check must be than a later one before their order matters.
_DEARER = 20
_ALLOW = re.compile(r"#\s*lint:\s*allow\s+(.*)")


def lint_check(context: Context, check: LoweredCheck) -> None:
    call, measured = check.call, check.measurement
    if call is None or measured is None:
        return
    is_register = measured.step.plugin.identity == "rimm/register"
    if is_register and call.string("name") == "cr4" and "mask" not in call:
        message = "CR4 has bits that change with the running task and differ between CPUs"
        help = "keep the bits that matter: `mask: bit(20) | bit(21)` is SMEP and SMAP"
        context.report(call.error("", message, help, Code.UNMASKED_CR4))

    is_whole_baseline = isinstance(measured.judge, plan.BaselineJudge) and "ignore" not in call
    if is_whole_baseline and _covers_writable_data(context, measured.step):
        message = "this baseline covers data that the kernel may write"
        help = (
            "measure only what stays fixed, or compare a `value` with `expect`\n"
            "if it never changes, say so with `# lint: allow writable-baseline`"
        )
        context.report(call.error("", message, help, Code.WRITABLE_BASELINE))


def _covers_writable_data(context: Context, step: Step) -> bool:
    target, span = context.maybe_target, step.template.span
    if not target or not span or "virtual" not in step.plugin.manifest.plugin.reads:
        return False
    offset, length = image_offset(span.start), span.length
    if offset is None or offset <= 0 or not isinstance(length, int):
        return False
    start = target.link_base + offset
    symbol = target.symbols.at(start) if offset <= target.size else None
    if symbol and symbol.name in context.system_symbols.fixed_after_boot and length <= symbol.size:
        return False
    return target.is_writable(start, start + length)


def dear_check_first(index: CheckIndex, chain: syntax.Chain, parts: Sequence[plan.Detect]) -> None:
    primitives = index.context.usage.entries()
    dearest: tuple[float, syntax.Expression] | None = None
    for node, part in zip(chain.operands, parts, strict=True):
        costs = [estimate(index.checks[n].entry, primitives) for n in plan.checks_in(part)]
        if not costs or not all(cost.tasks and cost.exact for cost in costs):
            continue
        ns = sum(cost.ns for cost in costs)
        if dearest and dearest[0] > _DEARER * ns:
            message = (
                f"this runs first, and costs {dearest[0] / ns:.0f} times as much as what follows"
            )
            help = "put the cheap Check first, so that it can spare the dear one"
            also = [Label(node.span, "cheap")]
            index.context.report(
                SourceError(
                    Code.DEAR_CHECK_FIRST, message, dearest[1].span, "dear", help=help, also=also
                )
            )
            return
        if dearest is None or ns > dearest[0]:
            dearest = ns, node


def unused_lets(unit: Unit, units: Iterable[Unit]) -> Iterator[Diagnostic]:
    """By what is written, so that a use in a branch that this kernel does not take still counts."""
    used: set[str] = set()
    lets: list[syntax.Let] = []
    for other in units:
        for tree in other.pack.trees.values():
            for node in tree.walk():
                if type(node) is syntax.Name:
                    used.add(node.text)
                elif type(node) is syntax.Member:
                    used.add(node.name.text)
                elif type(node) is syntax.Call:
                    used.add(node.function.text.rpartition(".")[2])
                elif other is unit and (type(node) is syntax.Let or type(node) is syntax.Function):
                    lets.append(node)
    for let in lets:
        if not (let.name.text in used or let.exported or let.name.text.startswith("_")):
            message = f"`{let.name.text}` is never used"
            help = "remove it, or write `export let` if it is for other packs"
            yield Diagnostic(Code.UNUSED_LET, message, (Label(let.name.span),), help)


def never_run(checks: list[LoweredCheck], triggers: list[plan.Trigger]) -> Iterator[Diagnostic]:
    used = {n for trigger in triggers for n in plan.checks_in(trigger.detect)}
    used |= {escalation.check for trigger in triggers for escalation in trigger.escalate}
    for number, check in enumerate(checks):
        if check.block.runs and check.entry.every_ms is None and number not in used:
            message = f"`{check.block.name}` runs on demand, and no trigger demands it"
            help = "name it in a trigger, or give it a schedule with `every`"
            yield Diagnostic(Code.NEVER_RUNS, message, (Label(check.block.node.name.span),), help)


def allowances(tree: syntax.File) -> Iterator[tuple[str, Span]]:
    """Each name in a `# lint: allow` comment, with the definition that it stands in or above."""
    for comment in tree.comments:
        match = _ALLOW.match(comment.text)
        item = _owner(tree.items, comment.span) if match else None
        if match and item:
            yield from ((name, item.span) for name in re.split(r"[\s,]+", match[1]))


def _owner(items: tuple[syntax.Item, ...], comment: Span) -> syntax.Item | None:
    def line(offset: int) -> int:
        return comment.source.position(offset)[0]

    position = bisect_left(items, line(comment.start), key=lambda item: line(item.span.end))
    item = items[position] if position < len(items) else None
    if isinstance(item, syntax.Loop) and line(item.over.span.end) < line(comment.start):
        return _owner(item.items, comment)
    return item

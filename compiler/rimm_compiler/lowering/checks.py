"""A `check` block to its entry in the Bundle."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from rimm_compiler.lowering.bounds import lower_bounds
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.clauses import Clauses
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.hooks import Measurement, Skip
from rimm_compiler.lowering.primitives import lower_call
from rimm_compiler.lowering.steps import Step
from rimm_compiler.lowering.units import Block
from rimm_dsl import values
from rimm_dsl.clauses import BASELINE_SCOPES
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError
from rimm_dsl.words import BASE, MASK, Expr

_EXPECTABLE = ("integer", "size", "address", "boolean", "range", "string")


@dataclass
class LoweredCheck:
    """`call` and `measurement` are absent if it is skipped, faulty or needs a kernel."""

    block: Block
    entry: dict[str, Any]
    call: Call | None = None
    measurement: Measurement | None = None
    guard: Step | None = None


def lower_check(context: Context, block: Block) -> LoweredCheck:
    clauses = Clauses(context, block.node, block.scope)
    entry = {"pack": block.unit.name, "name": block.name, **clauses.description()}
    entry["priority"] = clauses.number("priority", values.Integer, 0, 1000) or 0
    if settle_ms := clauses.number("settle", values.Duration, 1, 60_000):
        entry["settle_ms"] = settle_ms
    if not block.runs:
        entry["imported"] = True
    lowered = LoweredCheck(block, entry)
    options = _Options(
        clauses.number("sample", values.Percentage, 1, 100),
        clauses.number("granule", values.Size, 16, 1 << 20),
        clauses.choice("baseline", BASELINE_SCOPES),
    )
    if not clauses.require("measure", "measure memory(@idt_table, length: 4KiB)"):
        return lowered
    try:
        with context.attempt(clauses["measure"].span):
            guard = clauses.guard()
            with context.attempt(clauses["measure"].span):
                lowered.call, lowered.measurement = lower_call(
                    context, clauses["measure"].value, block.scope
                )
            allowed = _allowed(clauses, lowered.call) if "expect" in clauses else None
            if lowered.measurement:
                _apply(clauses, lowered.measurement, options, allowed)
                lowered.guard = guard and _guard_step(context, *guard)
                entry |= _program(clauses, lowered.measurement, lowered.guard)
                entry |= {"live": True} if settle_ms else {}
                if options.sample not in (None, 100):
                    entry["sample"] = options.sample
    except Skip as skip:
        entry["skipped"] = str(skip)
    return lowered


@dataclass(frozen=True)
class _Options:
    sample: int | None
    granule: int | None
    scope: str | None


def _allowed(clauses: Clauses, call: Call | None) -> list[dict[str, Any]]:
    node = clauses["expect"].value
    given = clauses.context.evaluate(node, clauses.scope)
    values.expect_type(given, (*_EXPECTABLE, "list"), node.span, "`expect`")
    mask = call.values.get("mask") if call else None
    allowed: list[dict[str, Any]] = []
    for value in values.flatten(given):
        values.expect_type(value, _EXPECTABLE, node.span, "each of `expect`")
        if isinstance(value, values.String):
            allowed.append({"bytes": value.value.encode().hex()})
        elif isinstance(value, values.Range):
            if value.each is not None or value.length == 0:
                raise SourceError(
                    Code.BAD_VALUE, "`expect` takes single, non-empty ranges", node.span
                )
            allowed.append({"low": value.start, "high": value.end})
        elif isinstance(value, values.Numeric):
            word = value.placed(node.span) if isinstance(value, values.Address) else value.word
            kept = mask.word if isinstance(mask, values.Numeric) else MASK
            if isinstance(word, int) and isinstance(kept, int) and word & MASK & ~kept:
                message = f"{word:#x} has bits outside the mask {kept:#x}, so it can never match"
                raise SourceError(Code.BAD_VALUE, message, node.span)
            allowed.append({"value": word})
    if not allowed:
        raise SourceError(Code.BAD_VALUE, "an empty list allows nothing", node.span)
    return allowed


def _apply(
    clauses: Clauses, measured: Measurement, options: _Options, allowed: list[dict[str, Any]] | None
) -> None:
    """Fit the clauses that refine a measurement to it, or say why they do not fit."""
    call = clauses["measure"].value.span.text.partition("(")[0].strip()
    if allowed and not measured.may_expect:
        message = f"`{call}` gives no plain value to compare with `expect`"
        clauses.conflict("expect", message, "remove `expect`, or measure with `value`")
    elif allowed:
        measured.judge = {"kind": "expect", "any_of": allowed}
    elif measured.judge == {"kind": "expect"}:
        clauses.require("expect", "expect 0")

    if options.scope and measured.judge["kind"] == "baseline":
        measured.judge["scope"] = options.scope
    elif options.scope:
        clauses.conflict("baseline", "this Check is not judged by a baseline", "remove this line")

    step = measured.step
    if not (step and step.members.get("split")):
        for word in ("sample", "granule"):
            if word in clauses:
                message = f"`{call}` does not measure in granules, so `{word}` does not apply"
                clauses.conflict(word, message, "remove this line")
    elif options.granule and options.granule & (options.granule - 1):
        message = "`granule` must be a power of two"
        raise SourceError(Code.BAD_VALUE, message, clauses["granule"].value.span)
    elif options.granule and measured.judge["kind"] == "reference":
        clauses.conflict("granule", f"`{call}` chooses its own granule", "remove this line")
    elif options.granule:
        measured.step = step.having(granule=options.granule)


def _guard_step(context: Context, condition: Expr, reason: str) -> Step:
    """A step that runs only where the condition holds, and ends the Check if it does not run."""
    ending = {"status": "skipped", "reason": reason}
    return context.step("rimm.value", at=BASE, width=1).having(only=condition, if_empty=ending)


def _is_narrow(step: Step | None) -> bool:
    width = step.arguments.get("width") if step and step.plugin.identity == "rimm/value" else None
    return isinstance(width, int) and width < 8


def _program(clauses: Clauses, measured: Measurement, guard: Step | None) -> dict[str, Any]:
    context = clauses.context
    program = context.program()
    if guard:
        program.add(guard)
    program.resolve(measured.before)
    judge, extra = program.resolve(measured.judge), program.resolve(measured.extra)
    if measured.step:
        program.end_with(measured.step)

    named = [
        step | {"primitive": source.plugin.identity}
        for step, source in zip(program.steps, program.sources, strict=True)
    ]
    text = json.dumps([named, judge], sort_keys=True)
    tasks = [source.plugin.manifest.task for source in program.sources]
    by_cpu = '["cpu"]' in text or '"root": "cpu"' in text or any(task.per_cpu for task in tasks)
    flags = {
        "per_cpu": by_cpu if measured.per_cpu is None else measured.per_cpu,
        "live": any(task.live for task in tasks) if measured.live is None else measured.live,
        "narrow": judge.get("scope") == "auto" and _is_narrow(measured.step),
    }
    named_guard = (guard, f"`{clauses['when'].span.one_line}`") if guard else None
    bounds = lower_bounds(context, program, measured.steps, named_guard)
    return {
        **{name: True for name, flag in flags.items() if flag},
        "fingerprint": hashlib.sha256(text.encode()).hexdigest()[:32],
        "steps": program.steps,
        "judge": judge,
        **({"bounds": bounds} if bounds or len(program.steps) > 1 else {}),
        **extra,
    }

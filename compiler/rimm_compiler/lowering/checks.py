"""A `check` block to its entry in the plan."""

from dataclasses import dataclass, replace
from typing import TypedDict

from rimm_compiler import plan
from rimm_compiler.lowering.bounds import Guard, lower_bounds
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.clauses import DEFAULT_EVERY_MS, Clauses
from rimm_compiler.lowering.faults import reason
from rimm_compiler.lowering.fingerprint import fingerprint
from rimm_compiler.lowering.labels import whole_label
from rimm_compiler.lowering.limits import MAX_GRANULE_BYTES, require_runnable
from rimm_compiler.lowering.locate import Probe
from rimm_compiler.lowering.lowerer import Lowerer
from rimm_compiler.lowering.measurement import (
    Allowed,
    Between,
    Expect,
    Group,
    Measurement,
    Skip,
    judge_entry,
)
from rimm_compiler.lowering.messages import message_of
from rimm_compiler.lowering.steps import Step, uses_cpu
from rimm_compiler.lowering.units import Block
from rimm_dsl import values
from rimm_dsl.clauses import BASELINE_SCOPES, BaselineScope
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Diagnostic, SourceError
from rimm_dsl.words import BASE, MASK, Expr

_EXPECTABLE = ("integer", "size", "address", "boolean", "range", "string")
_KEPT_ON_ERROR = (*plan.Described.model_fields, "priority", "imported")


@dataclass(frozen=True)
class LoweredCheck:
    """`call` and `measurement` are absent if it is skipped, faulty or needs a kernel."""

    block: Block
    entry: plan.Check
    call: Call | None = None
    measurement: Measurement | None = None
    guard: Guard | None = None


@dataclass(frozen=True)
class _Options:
    settle_ms: int | None
    sample: int | None
    granule: int | None
    scope: BaselineScope | None


class _Body(TypedDict, total=False):
    """The members of a Check that say how it is measured, or why it is not."""

    skipped: str
    per_cpu: bool
    live: bool
    narrow: bool
    sample: int
    fingerprint: str
    steps: tuple[plan.Step, ...]
    judge: plan.Judge
    whole_label: plan.WholeLabel | None
    unless: plan.Probe | None
    initially: plan.Probe | None
    bounds: tuple[plan.Bound, ...] | None


def lower_check(lowerer: Lowerer, block: Block) -> LoweredCheck:
    """A Check with an error keeps its description and its schedule, and measures nothing."""
    if block.fault:
        return failed_check(block, block.fault, imported=not block.runs)
    with lowerer.faults.of("check") as faults:
        check = _lower(lowerer, block)
    if not faults or not lowerer.maybe_target:
        return check
    kept = {name: getattr(check.entry, name) for name in _KEPT_ON_ERROR}
    return LoweredCheck(block, plan.Check(**kept, error=reason(faults[0])))


def failed_check(block: Block, fault: Diagnostic, imported: bool) -> LoweredCheck:
    """One that stands for a block of which only the name is known."""
    entry = plan.Check(
        pack=block.unit.name,
        name=block.name,
        every_ms=None if imported else DEFAULT_EVERY_MS,
        imported=imported,
        error=reason(fault),
    )
    return LoweredCheck(block, entry)


def _lower(lowerer: Lowerer, block: Block) -> LoweredCheck:
    clauses = Clauses(lowerer, block.node, block.scope)
    description = clauses.description()
    priority = clauses.number("priority", values.Integer, 0, 1000)
    options = _Options(
        clauses.number("settle", values.Duration, 1, 60_000),
        clauses.number("sample", values.Percentage, 1, 100),
        clauses.number("granule", values.Size, 16, MAX_GRANULE_BYTES),
        clauses.choice("baseline", BASELINE_SCOPES),
    )
    call, measured, guard, body = None, None, None, _Body()
    if clauses.require("measure", "measure memory(@idt_table, length: 4KiB)"):
        try:
            with lowerer.attempt(clauses["measure"].span):
                condition = clauses.guard()
                with lowerer.attempt(clauses["measure"].span):
                    call, measured = lowerer.measure(clauses["measure"].value, block.scope)
                expected = _expected(clauses, call) if "expect" in clauses else None
                if measured:
                    _refine(clauses, measured, options, expected)
                    guard = _guard(clauses, *condition) if condition else None
                    body = _body(clauses, measured, guard, options)
                    if "unless" in clauses:
                        body["unless"] = _unless(clauses, body["per_cpu"])
                    if "initially" in clauses:
                        body["initially"] = _initially(clauses, measured, body["per_cpu"])
        except Skip as skip:
            body = _Body(skipped=str(skip))
    entry = plan.Check(
        pack=block.unit.name,
        name=block.name,
        priority=priority or 0,
        settle_ms=options.settle_ms or 0,
        imported=not block.runs,
        message=message_of(clauses),
        **description,
        **body,
    )
    return LoweredCheck(block, entry, call, measured, guard)


def _expected(clauses: Clauses, call: Call | None) -> Expect:
    node = clauses["expect"].value
    given = clauses.context.evaluate(node, clauses.scope)
    values.expect_type(given, (*_EXPECTABLE, "list"), node.span, "`expect`")
    mask = call.values.get("mask") if call else None
    allowed: list[Allowed] = []
    for value in values.flatten(given):
        values.expect_type(value, _EXPECTABLE, node.span, "each of `expect`")
        if isinstance(value, values.String):
            allowed.append(value.value.encode())
        elif isinstance(value, values.Range):
            if value.each is not None or value.length == 0:
                raise SourceError(
                    Code.BAD_VALUE, "`expect` takes single, non-empty ranges", node.span
                )
            allowed.append(Between(value.start, value.end))
        elif isinstance(value, values.Numeric):
            word = value.placed(node.span) if isinstance(value, values.Address) else value.word
            kept = mask.word if isinstance(mask, values.Numeric) else MASK
            if isinstance(word, int) and isinstance(kept, int) and word & MASK & ~kept:
                message = f"{word:#x} has bits outside the mask {kept:#x}, so it can never match"
                raise SourceError(Code.BAD_VALUE, message, node.span)
            allowed.append(word)
    if not allowed:
        raise SourceError(Code.BAD_VALUE, "an empty list allows nothing", node.span)
    return Expect(tuple(allowed))


def _refine(
    clauses: Clauses, measured: Measurement, options: _Options, expected: Expect | None
) -> None:
    """Fit the clauses that refine a measurement to it, or say why they do not fit."""
    call = clauses["measure"].value.span.text.partition("(")[0].strip()
    if expected and not measured.may_expect:
        message = f"`{call}` gives no plain value to compare with `expect`"
        clauses.conflict("expect", message, "remove `expect`, or measure with `value`")
    elif isinstance(measured.judge, Group):
        measured.judge = _sized(clauses, measured.judge, expected)
    elif expected:
        measured.judge = expected
    elif isinstance(measured.judge, Expect) and not measured.judge.any_of:
        clauses.require("expect", "expect 0")

    if options.scope and isinstance(measured.judge, plan.BaselineJudge):
        measured.judge = measured.judge.model_copy(update={"scope": options.scope})
    elif options.scope and isinstance(measured.judge, plan.TrackJudge):
        measured.judge = _scoped(clauses, measured.judge, options.scope)
    elif options.scope:
        clauses.conflict("baseline", "this Check is not judged by a baseline", "remove this line")

    has_own_granule = isinstance(measured.judge, plan.ReferenceJudge | plan.MissingReference)
    if not measured.step.template.split:
        for word in ("sample", "granule"):
            if word in clauses:
                message = f"`{call}` does not measure in granules, so `{word}` does not apply"
                clauses.conflict(word, message, "remove this line")
    elif options.granule and options.granule & (options.granule - 1):
        message = "`granule` must be a power of two"
        raise SourceError(Code.BAD_VALUE, message, clauses["granule"].value.span)
    elif options.granule and has_own_granule:
        clauses.conflict("granule", f"`{call}` chooses its own granule", "remove this line")
    elif options.granule:
        measured.step = measured.step.having(granule=options.granule)


def _sized(clauses: Clauses, judge: Group, expected: Expect | None) -> Group:
    if not expected:
        if not judge.sizes.any_of:
            clauses.require("expect", "expect 1 .. 100")
        return judge
    if any(isinstance(allowed, bytes) for allowed in expected.any_of):
        message = "the size of a group is a number, and never a string"
        raise SourceError(Code.TYPE_MISMATCH, message, clauses["expect"].value.span)
    if "unless" in clauses:
        message = "`unless` excuses one value, and cannot tell one group from another"
        clauses.conflict("unless", message, "leave elements out with `where:`")
    return replace(judge, sizes=expected)


def _scoped(clauses: Clauses, judge: plan.TrackJudge, scope: BaselineScope) -> plan.TrackJudge:
    if scope == "auto":
        message = "`track` cannot know which of its values outlive a reboot"
        clauses.conflict("baseline", message, "write `boot`, `node` or `kernel`")
    elif scope == "kernel" and judge.gone == "forget" and judge.columns[0].role == "key":
        message = "each node would forget the elements that only the others have"
        clauses.conflict("baseline", message, "add `gone: keep` to the call", other="measure")
    return judge.model_copy(update={"scope": scope})


def _guard(clauses: Clauses, condition: Expr, why: str) -> Guard:
    """A step that runs only where the condition holds, and ends the Check if it does not run."""
    step = clauses.context.step("rimm.value", at=BASE, width=1)
    step = step.having(only=condition, if_empty=plan.IfEmpty(status="skipped", reason=why))
    return Guard(step, f"`{clauses['when'].span.one_line}`")


def _unless(clauses: Clauses, per_cpu: bool) -> plan.Probe | None:
    word = clauses.context.condition(clauses["unless"].value, clauses.scope).word
    if "expect" not in clauses:
        message = "`unless` excuses a value that `expect` does not allow, and there is no `expect`"
        clauses.conflict("unless", message, "to skip a Check, use `when`")
    elif isinstance(word, int):
        if word:
            message = "this is always true, so the Check could find nothing"
            clauses.conflict("unless", message, "to skip a Check, use `when`")
    else:
        return _probe(clauses, "unless", word, per_cpu)
    return None


def _initially(clauses: Clauses, measured: Measurement, per_cpu: bool) -> plan.Probe | None:
    """A condition that is always true vouches for nothing, so the first value is then trusted."""
    word = clauses.context.condition(clauses["initially"].value, clauses.scope).word
    if not isinstance(measured.judge, plan.BaselineJudge):
        clauses.conflict("initially", "this Check is not judged by a baseline", "remove this line")
    elif not isinstance(word, int):
        return _probe(clauses, "initially", word, per_cpu)
    elif not word:
        message = "this is never true, so the Check could take no baseline"
        clauses.conflict("initially", message, "to skip a Check, use `when`")
    return None


def _probe(clauses: Clauses, clause: str, word: Expr, per_cpu: bool) -> plan.Probe:
    """A program of its own, which costs nothing until it is needed, and is in no fingerprint."""
    program = clauses.context.program()
    program.expression(word)
    if not per_cpu and (uses_cpu(word) or any(x.depends_on_cpu for x in program.sources)):
        message = "this differs from one CPU to the next, and what the Check measures does not"
        clauses.conflict(clause, message, other="measure")
    return Probe(f"`{clause} {clauses[clause].value.span.one_line}`", word).entry(clauses.context)


def _is_narrow(step: Step, judge: plan.Judge) -> bool:
    """Whether its baseline is of less than an address, so that a reboot need not renew it."""
    width = step.arguments.get("width") if step.plugin.identity == "rimm/value" else None
    is_auto = isinstance(judge, plan.BaselineJudge) and judge.scope == "auto"
    return is_auto and isinstance(width, int) and width < 8


def _body(clauses: Clauses, measured: Measurement, guard: Guard | None, options: _Options) -> _Body:
    context = clauses.context
    program = context.program()
    for step in ([guard.step] if guard else []) + measured.before:
        program.add(step)
    judge = judge_entry(measured.judge, program)
    program.end_with(measured.step)
    for step in program.sources:
        require_runnable(step, clauses["measure"].value.span)

    stated = measured.judge.sizes if isinstance(measured.judge, Group) else measured.judge
    expected = stated.words() if isinstance(stated, Expect) else ()
    moves = any(step.plugin.manifest.task.live for step in program.sources)
    bounds = lower_bounds(context, program, measured.steps, guard)
    return _Body(
        per_cpu=any(step.depends_on_cpu for step in program.sources) or uses_cpu(*expected),
        live=bool(options.settle_ms) or (moves if measured.live is None else measured.live),
        narrow=_is_narrow(measured.step, judge),
        sample=options.sample or 100,
        fingerprint=fingerprint(program, judge),
        steps=program.steps,
        judge=judge,
        whole_label=whole_label(context, measured.step),
        # The runtime would look for the bounds of a Check that has several steps and lists none.
        bounds=bounds if bounds or len(program.sources) > 1 else None,
    )

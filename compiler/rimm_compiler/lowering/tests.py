"""A `test` block to its entry in the plan."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rimm_compiler import plan
from rimm_compiler.lowering.clauses import Clauses
from rimm_compiler.lowering.context import MissingModule
from rimm_compiler.lowering.extension import built_in_name
from rimm_compiler.lowering.faults import reason
from rimm_compiler.lowering.givens import lower_given
from rimm_compiler.lowering.index import CheckIndex
from rimm_compiler.lowering.locate import Probe
from rimm_compiler.lowering.lowerer import Lowerer
from rimm_compiler.lowering.measurement import Skip
from rimm_compiler.lowering.units import Block
from rimm_dsl import syntax
from rimm_dsl.clauses import CHECK_STATUSES, TRIGGER_STATUSES
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError, choose_from
from rimm_dsl.scope import Scope

# A trigger's index in the Bundle. It raises `Skip` if this Target does not get the trigger.
TriggerNumber = Callable[[Block], int]
Outcome = plan.CheckOutcome | plan.TriggerOutcome


def lower_test(index: CheckIndex, trigger: TriggerNumber, block: Block) -> plan.Test:
    """An error in a test is the test's own, and no scan is the worse for it."""
    failed = partial(plan.Test, pack=block.unit.name, name=block.name)
    if block.fault:
        return failed(error=reason(block.fault))
    with index.context.faults.of("test") as faults:
        entry = _lower(index, trigger, block)
    return failed(error=reason(faults[0])) if faults else entry


def _lower(index: CheckIndex, trigger: TriggerNumber, block: Block) -> plan.Test:
    context = index.context
    clauses = Clauses(context, block.node, block.scope)
    snapshot_only = bool(clauses.choice("on", ("snapshot",)))
    entry = partial(plan.Test, pack=block.unit.name, name=block.name, snapshot_only=snapshot_only)
    clauses.require("expect", "expect idt changed")
    given: list[plan.Given] = []
    tampers: list[plan.Tamper] = []
    when = None
    try:
        with context.attempt(block.node.span):
            if guard := clauses.guard():
                when = Probe(guard[1], guard[0]).entry(context)
        # Expectations come first: the tampers for a skipped Check need not make sense here.
        outcomes = _outcomes(index, trigger, clauses)
        for outcome in outcomes:
            check = index.checks[outcome.check] if isinstance(outcome, plan.CheckOutcome) else None
            if check and check.entry.error:
                return entry(error=f"`{check.entry.name}` cannot run: {check.entry.error}")
        for clause in clauses.all("given"):
            with context.attempt(clause.span):
                assert isinstance(clause, syntax.Given)
                given.append(lower_given(clauses, clause))
        for clause in clauses.all("tamper"):
            with context.attempt(clause.span), _skipped_without(given):
                tampers.append(lower_tamper(context, clause.value, block.scope))
    except Skip as skip:
        return entry(skipped=str(skip))
    return entry(given=tuple(given), when=when, tampers=tuple(tampers), expect=outcomes)


@contextmanager
def _skipped_without(given: list[plan.Given]) -> Iterator[None]:
    """A test that cannot be given its module is skipped, as it is when the node lacks one."""
    try:
        yield
    except MissingModule as missing:
        modules = {x.module.replace("-", "_") for x in given if x.module}
        if missing.module.replace("-", "_") in modules:
            raise Skip(f"{missing.message}: give its folder with --modules") from None
        raise


def _outcomes(index: CheckIndex, trigger: TriggerNumber, clauses: Clauses) -> tuple[Outcome, ...]:
    """Less those that a skipped Check makes pointless. Raises `Skip` if that leaves none."""
    found: list[Outcome | Skip] = []
    for clause in clauses.all("expect"):
        with index.context.attempt(clause.span):
            assert isinstance(clause, syntax.Outcome)
            found.append(_outcome(index, trigger, clause, clauses.scope))
    outcomes = tuple(outcome for outcome in found if not isinstance(outcome, Skip))
    if not outcomes and found and isinstance(found[0], Skip):
        raise found[0]
    return outcomes


def _outcome(
    index: CheckIndex, trigger: TriggerNumber, clause: syntax.Outcome, scope: Scope
) -> Outcome | Skip:
    block, status = index.find(clause.value, scope, triggers_too=True), clause.status.text
    is_check = isinstance(block.node, syntax.Check)
    statuses = CHECK_STATUSES if is_check else TRIGGER_STATUSES
    if status not in statuses:
        message = f"a {'Check' if is_check else 'trigger'} cannot be `{status}`"
        help = choose_from(status, statuses)
        raise SourceError(Code.BAD_VALUE, message, clause.status.span, help=help)
    if not is_check:
        return plan.TriggerOutcome(trigger=trigger(block), status=status)
    number = index.number(block)
    why = index.checks[number].entry.skipped
    if why and status != "skipped":
        skip = Skip(f"`{block.name}` is skipped: {why}")
        if status == "unchanged":
            return skip
        raise skip
    return plan.CheckOutcome(check=number, status=status)


def lower_tamper(context: Lowerer, node: syntax.Expression, scope: Scope) -> plan.Tamper:
    if not isinstance(node, syntax.Call):
        help = "for example, `memory(@idt_table, xor: 1)`"
        raise SourceError(Code.TYPE_MISMATCH, "expected a tamper's call", node.span, help=help)
    if function := scope.function(node.function.text):
        with context.entering(function, node, scope) as inside:
            return lower_tamper(context, function.definition.value, inside)
    name, tampers = built_in_name(node.function.text), context.language.tampers
    if name not in tampers:
        message, help = f"unknown tamper `{name}`", choose_from(name, tampers)
        raise SourceError(Code.UNKNOWN_FUNCTION, message, node.function.span, help=help)
    call = context.bind(tampers[name].signature, node, scope)
    program = context.program()
    changes = tuple(change.entry(program) for change in tampers[name].run(call))
    return plan.Tamper(cpu=call.constant("cpu", high=0xFFFE), steps=program.steps, changes=changes)

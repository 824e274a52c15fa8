"""A `trigger` block to its entry in the plan."""

from rimm_compiler import plan
from rimm_compiler.lowering import lints
from rimm_compiler.lowering.clauses import DEFAULT_EVERY_MS, Clauses
from rimm_compiler.lowering.index import CheckIndex
from rimm_compiler.lowering.limits import require_shallow
from rimm_compiler.lowering.measurement import Skip
from rimm_compiler.lowering.units import Block
from rimm_dsl import syntax
from rimm_dsl.clauses import ESCALATION_SCOPES
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError, choose_from


def lower_trigger(index: CheckIndex, block: Block) -> plan.Trigger | Skip:
    """The entry, or why this Target does not get the trigger. One with an error is never clear."""
    if block.fault:
        detect = index.failure_of(block, block.fault)
        return plan.Trigger(
            pack=block.unit.name, name=block.name, every_ms=DEFAULT_EVERY_MS, detect=detect
        )
    with index.context.faults.of("check") as faults:
        entry = _lower(index, block)
    if isinstance(entry, Skip) or not faults or not index.context.maybe_target:
        return entry
    return entry.model_copy(update={"detect": index.failure_of(block, faults[0])})


def _lower(index: CheckIndex, block: Block) -> plan.Trigger | Skip:
    context = index.context
    clauses = Clauses(context, block.node, block.scope)
    description = clauses.description()
    try:
        with context.attempt(block.node.span):
            clauses.guard()
    except Skip as skip:
        return skip
    has_detect = clauses.require("detect", "detect idtr or idt")
    detect = _detect(index, clauses["detect"].value, block) if has_detect else _nothing()
    with context.attempt(block.node.span):
        require_shallow(detect, block.node.name.span)
    escalations: list[plan.Escalation] = []
    for clause in clauses.all("escalate"):
        assert isinstance(clause, syntax.Escalate)
        with context.attempt(clause.span):
            escalations += _escalations(index, clauses, clause)
    return plan.Trigger(
        pack=block.unit.name,
        name=block.name,
        detect=detect,
        escalate=tuple(escalations),
        **description,
    )


def _nothing() -> plan.Detect:
    """Stands for a part that is faulty, or is named by a kernel. No Bundle follows from one."""
    return plan.DetectOr(parts=())


def _detect(index: CheckIndex, node: syntax.Expression, block: Block) -> plan.Detect:
    if isinstance(node, syntax.Group):
        return _detect(index, node.inner, block)
    if isinstance(node, syntax.Chain) and node.operators[0].text in ("or", "and"):
        parts = tuple(_detect(index, operand, block) for operand in node.operands)
        lints.dear_check_first(index, node, parts)
        is_or = node.operators[0].text == "or"
        return plan.DetectOr(parts=parts) if is_or else plan.DetectAnd(parts=parts)
    context = index.context
    with context.faults.of("check") as faults, context.attempt(node.span):
        return plan.DetectCheck(check=index.number(index.find(node, block.scope)))
    return index.failure_of(block, faults[0]) if faults and context.maybe_target else _nothing()


def _escalations(
    index: CheckIndex, clauses: Clauses, clause: syntax.Escalate
) -> list[plan.Escalation]:
    scope = clause.scope.text if clause.scope else "node"
    if clause.scope and scope not in ESCALATION_SCOPES:
        message, help = f"cannot escalate on `{scope}`", choose_from(scope, ESCALATION_SCOPES)
        raise SourceError(Code.BAD_VALUE, message, clause.scope.span, help=help)
    for_ms = clauses.duration(clause.duration, "the time to escalate for")
    names = clause.value.items if isinstance(clause.value, syntax.ListOf) else [clause.value]
    checks = (index.number(index.find(name, clauses.scope)) for name in names)
    return [plan.Escalation(check=check, scope=scope, for_ms=for_ms) for check in checks]

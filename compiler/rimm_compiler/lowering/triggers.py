"""A `trigger` block to its entry in the Bundle."""

from typing import Any

from rimm_compiler.lowering import lints
from rimm_compiler.lowering.clauses import Clauses
from rimm_compiler.lowering.hooks import Skip
from rimm_compiler.lowering.index import Index
from rimm_compiler.lowering.units import Block
from rimm_dsl import syntax
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError, choose_from

_SCOPES = ("node", "fleet")


def lower_trigger(index: Index, block: Block) -> dict[str, Any] | Skip:
    """The entry, or why this Target does not get the trigger."""
    context = index.context
    clauses = Clauses(context, block.node, block.scope)
    entry = {"pack": block.unit.name, "name": block.name, **clauses.description()}
    try:
        with context.attempt(block.node.span):
            clauses.guard()
    except Skip as skip:
        return skip
    if clauses.require("detect", "detect idtr or idt"):
        entry["detect"] = _detect(index, clauses["detect"].value, block)
    entry["escalate"] = []
    for clause in clauses.all("escalate"):
        assert isinstance(clause, syntax.Escalate)
        with context.attempt(clause.span):
            entry["escalate"] += _escalations(index, clauses, clause)
    return entry


def _detect(index: Index, node: syntax.Expression, block: Block) -> dict[str, Any]:
    if isinstance(node, syntax.Group):
        return _detect(index, node.inner, block)
    if isinstance(node, syntax.Chain) and node.operators[0].text in ("or", "and"):
        parts = [_detect(index, operand, block) for operand in node.operands]
        lints.dear_check_first(index, node, parts)
        return {node.operators[0].text: parts}
    with index.context.attempt(node.span):
        return {"check": index.number(index.find(node, block.scope))}
    return {}


def _escalations(index: Index, clauses: Clauses, clause: syntax.Escalate) -> list[dict[str, Any]]:
    scope = clause.scope.text if clause.scope else "node"
    if clause.scope and scope not in _SCOPES:
        message, help = f"cannot escalate on `{scope}`", choose_from(scope, _SCOPES)
        raise SourceError(Code.BAD_VALUE, message, clause.scope.span, help=help)
    for_ms = clauses.duration(clause.duration, "the time to escalate for")
    names = clause.value.items if isinstance(clause.value, syntax.ListOf) else [clause.value]
    return [
        {"check": index.number(index.find(name, clauses.scope)), "scope": scope, "for_ms": for_ms}
        for name in names
    ]

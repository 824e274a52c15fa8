"""A `test` block to its entry in the Bundle."""

import re
from collections.abc import Callable
from typing import Any

from rimm_compiler.lowering.clauses import Clauses
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.hooks import Skip
from rimm_compiler.lowering.index import Index
from rimm_compiler.lowering.units import Block
from rimm_dsl import syntax, values
from rimm_dsl.clauses import CHECK_STATUSES, TRIGGER_STATUSES
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError, choose_from
from rimm_dsl.scope import Scope

# A trigger's index in the Bundle. It raises `Skip` if this Target does not get the trigger.
TriggerNumber = Callable[[Block], int]


def lower_test(index: Index, trigger: TriggerNumber, block: Block) -> dict[str, Any]:
    context = index.context
    clauses = Clauses(context, block.node, block.scope)
    entry: dict[str, Any] = {"pack": block.unit.name, "name": block.name, "skipped": None}
    parts: dict[str, list[Any]] = {"given": [], "tampers": [], "expect": []}
    if clauses.choice("on", ("snapshot",)):
        entry["snapshot_only"] = True
    clauses.require("expect", "expect idt changed")
    try:
        with context.attempt(block.node.span):
            clauses.guard()
        # Expectations come first: the tampers for a skipped Check need not make sense here.
        passed_over: list[Skip] = []
        for clause in clauses.all("expect"):
            with context.attempt(clause.span):
                assert isinstance(clause, syntax.Outcome)
                outcome = _outcome(index, trigger, clause, block.scope)
                if isinstance(outcome, Skip):
                    passed_over.append(outcome)
                else:
                    parts["expect"].append(outcome)
        if passed_over and not parts["expect"]:
            raise passed_over[0]
        for clause in clauses.all("given"):
            with context.attempt(clause.span):
                assert isinstance(clause, syntax.Given)
                parts["given"].append(_given(clauses, clause))
        for clause in clauses.all("tamper"):
            with context.attempt(clause.span):
                parts["tampers"].append(lower_tamper(context, clause.value, block.scope))
    except Skip as skip:
        return entry | {"skipped": str(skip)} | {name: [] for name in parts}
    return entry | parts


def _outcome(
    index: Index, trigger: TriggerNumber, clause: syntax.Outcome, scope: Scope
) -> dict[str, Any] | Skip:
    block, status = index.find(clause.value, scope, triggers_too=True), clause.status.text
    is_check = isinstance(block.node, syntax.Check)
    statuses = CHECK_STATUSES if is_check else TRIGGER_STATUSES
    if status not in statuses:
        message = f"a {'Check' if is_check else 'trigger'} cannot be `{status}`"
        help = choose_from(status, statuses)
        raise SourceError(Code.BAD_VALUE, message, clause.status.span, help=help)
    if not is_check:
        return {"trigger": trigger(block), "status": status}
    number = index.number(block)
    reason = index.checks[number].entry.get("skipped")
    if reason and status != "skipped":
        skip = Skip(f"`{block.name}` is skipped: {reason}")
        if status == "unchanged":
            return skip
        raise skip
    return {"check": number, "status": status}


def _given(clauses: Clauses, clause: syntax.Given) -> dict[str, str]:
    if clause.kind.text != "module":
        message, help = (
            f"a test cannot be given a `{clause.kind.text}`",
            'write `given module "NAME"`',
        )
        raise SourceError(Code.UNKNOWN_CLAUSE, message, clause.kind.span, help=help)
    name = clauses.typed(clause.value, [values.String], "a module's name").value
    if not re.fullmatch(r"\w[\w-]{0,54}", name, re.ASCII):
        raise SourceError(Code.BAD_VALUE, "this cannot be a module's name", clause.value.span)
    return {"module": name}


def lower_tamper(context: Context, node: syntax.Expression, scope: Scope) -> dict[str, Any]:
    if not isinstance(node, syntax.Call):
        help = "for example, `memory(@idt_table, xor: 1)`"
        raise SourceError(Code.TYPE_MISMATCH, "expected a tamper's call", node.span, help=help)
    name, tampers = node.function.text, context.hooks.tampers
    if name not in tampers:
        message, help = f"unknown tamper `{name}`", choose_from(name, tampers)
        raise SourceError(Code.UNKNOWN_FUNCTION, message, node.function.span, help=help)
    call = context.bind(tampers[name].signature, node, scope)
    program = context.program()
    changes = program.resolve(tampers[name].run(call))
    return {"cpu": call.constant("cpu", high=0xFFFE), "steps": program.steps, "changes": changes}

"""The Checks of a Bundle, and what the names in triggers and tests refer to."""

from rimm_compiler import plan
from rimm_compiler.lowering.checks import LoweredCheck, failed_check, lower_check
from rimm_compiler.lowering.lowerer import Lowerer
from rimm_compiler.lowering.units import Block, Unit
from rimm_dsl import syntax, values
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Diagnostic, SourceError, Undecided, did_you_mean
from rimm_dsl.scope import Scope


class CheckIndex:
    def __init__(self, context: Lowerer) -> None:
        self.context = context
        self.checks: list[LoweredCheck] = []
        self._numbers: dict[Block, int] = {}

    def number(self, block: Block) -> int:
        """A Check's index. An imported one enters the Bundle when it is first asked for."""
        if block not in self._numbers:
            self._numbers[block] = len(self.checks)
            self.checks.append(lower_check(self.context, block))
        return self._numbers[block]

    def failure_of(self, trigger: Block, fault: Diagnostic) -> plan.Detect:
        """A Check that only this trigger runs, and that always ends as an error."""
        if trigger not in self._numbers:
            self._numbers[trigger] = len(self.checks)
            self.checks.append(failed_check(trigger, fault, imported=True))
        return plan.DetectCheck(check=self._numbers[trigger])

    def find(self, node: syntax.Expression, scope: Scope, triggers_too: bool = False) -> Block:
        """The block that `name`, `pack.name` or a string refers to."""
        spaces = [scope.namespace, *scope.namespace.opened]
        match node:
            case syntax.Member(owner=syntax.Name(text=alias)):
                if alias not in scope.namespace.imports:
                    help = did_you_mean(alias, scope.namespace.imports, "import its pack with `as`")
                    message = f"unknown import `{alias}`"
                    raise SourceError(Code.UNKNOWN_NAME, message, node.owner.span, help=help)
                spaces, name = [scope.namespace.imports[alias]], node.name.text
            case syntax.Name() if not isinstance(scope.local.get(node.text), values.String):
                name = node.text
            case syntax.Name() | syntax.String():
                value = self.context.evaluate(node, scope)
                name = value.text() or ""
            case _:
                raise SourceError(Code.TYPE_MISMATCH, "expected a Check's name", node.span)
        units = [space for space in spaces if isinstance(space, Unit)]
        found = next((unit.named[name] for unit in units if name in unit.named), None)
        if found is None:
            if any(x.incomplete for x in spaces) or any(unit.undecided for unit in units):
                raise Undecided
            known = [x for unit in units for x in unit.named] if self.context.may_suggest() else []
            message = f"no Check {'or trigger ' * triggers_too}is called `{name}`"
            raise SourceError(
                Code.UNKNOWN_CHECK, message, node.span, help=did_you_mean(name, known)
            )
        if isinstance(found.node, syntax.Trigger) and not triggers_too:
            message = f"`{name}` is a trigger, and only a Check can stand here"
            raise SourceError(Code.UNKNOWN_CHECK, message, node.span)
        return found

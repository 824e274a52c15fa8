"""Lets a finding show all of a name that is longer than a record's label."""

from rimm_compiler import plan
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.locate import Probe
from rimm_compiler.lowering.steps import Step
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import MAX_TEXT, Field
from rimm_dsl.words import GIVEN

_PART = 256


def whole_label(context: Context, step: Step) -> plan.WholeLabel | None:
    """None unless the label is one string, which the element alone leads to."""
    manifest = step.plugin.manifest
    name = next((name for name, x in manifest.parameters.items() if x.whole), None)
    if name is None:
        return None
    match step.arguments.get(manifest.walk_before(name) or ""), step.arguments.get(name):
        case Walk(levels=[_]), (Field() as label) | [Field() as label] if label.text >= MAX_TEXT:
            over, field = Walk().objects(GIVEN), [Field(label.word)]
            place = context.step("rimm.walk", over=over, closing=False, field=field).word()
            return plan.WholeLabel(
                place=Probe("its label", place).entry(context),
                read=context.steps_to(context.step("rimm.value", at=GIVEN, text=_PART)),
            )
    return None

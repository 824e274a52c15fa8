"""What an indirect call through an entry of `pv_ops` becomes."""

from rimm_compiler.os.linux.code.forms import Form, Rule, branch
from rimm_compiler.os.linux.code.shapes import Shapes
from rimm_compiler.os.linux.code.x86 import CALL, JUMP, NOPS

# A kernel that has `native_patch` puts the instructions of these functions in place of a call.
_NATIVE = {
    "native_irq_disable": "fa",
    "native_irq_enable": "fb",
    "native_save_fl": "9c58",
    "native_restore_fl": "579d",
    "native_read_cr2": "0f20d0",
    "__native_read_cr3": "0f20d8",
    "native_write_cr3": "0f22df",
    "native_wbinvd": "0f09",
    "native_swapgs": "0f01f8",
    "native_usergs_sysret64": "0f01f8480f07",
    "_paravirt_ident_64": "4889f8",
    "__raw_callee_save___native_queued_spin_unlock": "c60700",
    "__raw_callee_save___native_vcpu_is_preempted": "31c0",
}
_UNDEFINED = b"\x0f\x0b"


def paravirt_forms(shapes: Shapes, slot: int, length: int, opcode: bytes = CALL) -> list[Form]:
    """The forms for the entry at `slot`, with single NOPs in the room that is left.

    The entry's value in the image is always legal, so that a change to the entry alone is
    not also reported at each of its thousands of sites.
    """
    stored = shapes.pointer(slot)
    first = shapes.find("BUG_func", "paravirt_BUG") if stored is None else [stored]
    forms = [branch(opcode, Rule.AT, at) for at in first] + [branch(opcode, Rule.STORED, slot)]
    for at in shapes.find("nop_func", "_paravirt_nop"):
        forms.append(Form(b"") if at in first else Form(b"").given(Rule.POINTS, slot, at))
    if shapes.find("native_patch"):
        native = (code for name, code in _NATIVE.items() if stored in shapes.find(name))
        forms += [Form(bytes.fromhex(code)) for code in native]
        forms += [Form(_UNDEFINED)] * (stored is None)
    return [
        form.then(NOPS[1] * (length - len(form.code))) for form in forms if len(form.code) <= length
    ]


def listed_forms(shapes: Shapes, slot: int, original: Form) -> list[Form]:
    """The forms of a site in `.parainstructions`, which may be a jump."""
    is_jump = original.code.startswith((b"\xff\x24", b"\xff\x25"))
    forms = paravirt_forms(shapes, slot, len(original.code), JUMP if is_jump else CALL)
    if shapes.pad:
        calls = [(form, form.holes[0]) for form in forms if form.code.startswith(CALL)]
        forms += [
            Form(form.code, (hole._replace(delta=-shapes.pad),))
            for form, hole in calls
            if hole.rule == Rule.STORED or hole.offset in shapes.kernel_pads
        ]
    return [original, *shapes.styled(forms)]

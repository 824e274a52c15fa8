"""For a compile step that judges Linux's code: its patch sites, and the kernel's own lists."""

from rimm_compiler.drilling.elements import place_of, writing
from rimm_compiler.os.linux.bpf import judge_programs
from rimm_compiler.os.linux.callbacks import judge_kernel_callbacks, judge_module_callbacks
from rimm_compiler.os.linux.code.lists import MODULE_SECTIONS, Lists
from rimm_compiler.plan import MissingReference, ReferenceJudge, ReferenceSubject
from rimm_compiler.target import Target
from rimm_compiler.target.store import Stored

__all__ = [
    "MODULE_SECTIONS",
    "Lists",
    "MissingReference",
    "ReferenceJudge",
    "ReferenceSubject",
    "Stored",
    "judge_kernel_callbacks",
    "judge_module_callbacks",
    "judge_programs",
    "kernel_reference",
    "module_references",
    "place_of",
    "writing",
]


def kernel_reference(target: Target) -> Stored:
    """The kernel's bytes and patch sites, as the table `kernel`, or else the fact `problem`."""
    # Imported here, as its instruction decoder is slow to load and most packs never need it.
    from rimm_compiler.os.linux.code import build

    return build.kernel_reference(target)


def module_references(target: Target) -> Stored:
    """A table for each module's file, or else an entry in the fact `problems`."""
    from rimm_compiler.os.linux.code import build

    return build.module_references(target)

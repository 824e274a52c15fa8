"""All that a plugin's compile step needs. `docs/reference/compile-steps.md` describes it.

The built-in plugins import nothing of the compiler but this package.
"""

from rimm_compiler.allowlist.model import Entry
from rimm_compiler.drilling.elements import byte_drill, fields_in
from rimm_compiler.drilling.spans import digests as span_drills
from rimm_compiler.library.walks.views import view_of
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.comparing import Moved, Reference, comparing, image_bytes
from rimm_compiler.lowering.drills import Drill
from rimm_compiler.lowering.files import read_file
from rimm_compiler.lowering.measurement import Between, Expect, Measurement, Same, Skip
from rimm_compiler.lowering.primitives import by_manifest, step_of
from rimm_compiler.lowering.references import allowing, allowlist_of
from rimm_compiler.lowering.steps import Step
from rimm_compiler.plan import BaselineJudge, IfEmpty, VerdictJudge
from rimm_compiler.plugins import Plugin, Range
from rimm_compiler.sdk.cache import cached
from rimm_dsl import values, words
from rimm_dsl.codes import Code

__all__ = [
    "BaselineJudge",
    "Between",
    "Call",
    "Code",
    "Drill",
    "Entry",
    "Expect",
    "IfEmpty",
    "Measurement",
    "Moved",
    "Plugin",
    "Range",
    "Reference",
    "Same",
    "Skip",
    "Step",
    "VerdictJudge",
    "allowing",
    "allowlist_of",
    "by_manifest",
    "byte_drill",
    "cached",
    "comparing",
    "fields_in",
    "image_bytes",
    "read_file",
    "span_drills",
    "step_of",
    "values",
    "view_of",
    "words",
]

"""What a manifest says of the plugin's compile step, and of the calls that the step adds.

The signatures stand in the manifest, so that a pack can be checked without running the step.
"""

import keyword
import re
from typing import Annotated

from pydantic import AfterValidator, field_validator

from rimm_compiler.plugins.model import Name, StrictModel, Text
from rimm_dsl.diagnostics import choose_from
from rimm_dsl.signatures import Signature

# The function of a compile step that lowers a call of the primitive itself.
MEASURE = "measure"

_TYPES = (
    "integer", "size", "number", "address", "place", "boolean", "duration", "percentage", "string",
    "register", "range", "list", "walk", "field", "formula", "type",
)  # fmt: skip
_WORD = r"[a-z][a-z0-9_]*"
_OPTION = rf"\s*({_WORD}|'{_WORD}')\s*"
_PARAMETER = re.compile(rf"\s*{_WORD}\??(:{_OPTION}(\|{_OPTION})*|\s*)")


def _definable(name: str) -> str:
    if keyword.iskeyword(name) or name == MEASURE:
        raise ValueError(f"`{name}` cannot name a call, as a compile step could not define it")
    return name


CallName = Annotated[Name, AfterValidator(_definable)]


class Compile(StrictModel):
    step: str
    """The Python file, in the plugin's folder."""

    @field_validator("step")
    @classmethod
    def _in_the_folder(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]*\.py", name):
            raise ValueError('must name a Python file beside the manifest, such as "compile.py"')
        return name


class Addition(StrictModel):
    """A function or a measurement. The compile step has a Python function of the same name."""

    parameters: str = ""
    """As in `at: address | range, count?: number, mode?: 'fast' | 'slow'`."""
    doc: Text

    @field_validator("parameters")
    @classmethod
    def _well_formed(cls, text: str) -> str:
        for part in text.split(",") if text.strip() else ():
            if not _PARAMETER.fullmatch(part):
                raise ValueError(f"`{part.strip()}` is not like `at: address` or `count?: number`")
        parameters = Signature.parse(f"call({text})").parameters
        if len({parameter.name for parameter in parameters}) < len(parameters):
            raise ValueError("must name each parameter only once")
        for kind in (kind for parameter in parameters for kind in parameter.types):
            if kind not in _TYPES:
                raise ValueError(f"`{kind}` is not a type: {choose_from(kind, _TYPES)}")
        return text

    def signature(self, name: str) -> Signature:
        return Signature.parse(f"{name}({self.parameters})", self.doc.strip())

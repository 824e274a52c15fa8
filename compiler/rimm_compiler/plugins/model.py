"""What the tables of a plugin's TOML files are made of."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# Names are the only manifest text that reaches C. Single underscores keep `a__b` unambiguous.
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9]*(_[a-z0-9]+)*$", max_length=31)]
Text = Annotated[str, Field(min_length=1, max_length=4000)]
Word = Annotated[int, Field(ge=0, lt=1 << 64)]


class ManifestError(ValueError):
    """A rule that spans several keys is broken. `keys` leads to the one to point at."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


class StrictModel(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, use_attribute_docstrings=True
    )

"""What every part of a plan is built on."""

import operator
from functools import partial
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue

T = TypeVar("T")

Unsigned = Annotated[int, Field(strict=True, ge=0, le=(1 << 64) - 1)]
# A position in one of the plan's lists.
Index = Annotated[int, Field(strict=True, ge=0)]
Width = Annotated[int, Field(strict=True, ge=1, le=8)]
Hex = Annotated[str, Field(pattern="^[0-9a-fA-F]*$")]

# Baselines belong to a digest of a Check's JSON, so which members are written must never change.
# A member that is declared with neither of these is always written.
OmittedIfEmpty = Annotated[T, Field(exclude_if=operator.not_)]
OmittedIfNone = Annotated[T | None, Field(exclude_if=partial(operator.is_, None))]


class Model(BaseModel):
    """A reader passes over members that it does not know, so that a later release may add some."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    def to_json(self) -> dict[str, JsonValue]:
        return self.model_dump(mode="json")

"""The types that a manifest may give a parameter."""

from collections.abc import Mapping
from functools import cache

from rimm_compiler.plugins.types import inputs, ranges, scalars, walks
from rimm_compiler.plugins.types.base import ParameterType


@cache
def parameter_types() -> Mapping[str, ParameterType]:
    kinds = (*inputs.TYPES, *ranges.TYPES, *scalars.TYPES, *walks.TYPES)
    return {kind.name: kind for kind in kinds}

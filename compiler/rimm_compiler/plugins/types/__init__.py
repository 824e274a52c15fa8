"""The types that a manifest may give a parameter."""

from collections.abc import Mapping
from functools import cache

from rimm_compiler.plugins.types import ranges, scalars, walks
from rimm_compiler.plugins.types.base import ParameterType


@cache
def parameter_types() -> Mapping[str, ParameterType]:
    return {kind.name: kind for kind in (*ranges.TYPES, *scalars.TYPES, *walks.TYPES)}

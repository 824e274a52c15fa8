"""Parameter types. Each module of this package lists the ones it adds in `TYPES`."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache

from rimm_compiler.plugins.types.base import ParameterType


@cache
def parameter_types() -> Mapping[str, ParameterType]:
    """Every type that a manifest may name."""
    found: dict[str, ParameterType] = {}
    for entry in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{entry.name}")
        found |= {kind.name: kind for kind in getattr(module, "TYPES", ())}
    return found

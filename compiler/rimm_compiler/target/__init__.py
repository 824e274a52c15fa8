"""Targets: the symbols, types and bytes of one kernel or hypervisor build.

Nothing here knows a system. `rimm_compiler.loading` makes a Target from a kernel's files.
"""

from rimm_compiler.target.btf import Field, Type, Types
from rimm_compiler.target.files import KernelFiles
from rimm_compiler.target.image import Section
from rimm_compiler.target.model import Module, Target
from rimm_compiler.target.symbols import Symbol, SymbolTable

__all__ = [
    "Field",
    "KernelFiles",
    "Module",
    "Section",
    "Symbol",
    "SymbolTable",
    "Target",
    "Type",
    "Types",
]

"""Targets: the symbols, types and bytes of one kernel or hypervisor build."""

from rimm_compiler.os.linux.modules import Module, module_dependencies, read_module
from rimm_compiler.target.btf import Field, Type, Types
from rimm_compiler.target.files import KernelFiles, kernel_files
from rimm_compiler.target.image import Section
from rimm_compiler.target.load import load_target
from rimm_compiler.target.model import Target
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
    "kernel_files",
    "load_target",
    "module_dependencies",
    "read_module",
]

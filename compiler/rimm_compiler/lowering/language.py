"""Importing this registers the language's own functions, tampers and locate recipe."""

from rimm_compiler.lowering import functions, locate_linux, locate_xen, tampers

__all__ = ["functions", "locate_linux", "locate_xen", "tampers"]

"""Importing this registers the language's own functions and tampers."""

from rimm_compiler.lowering import functions, tampers

__all__ = ["functions", "tampers"]

"""Importing this registers walks, their measurements and tamper, and module symbols."""

from rimm_compiler.walks import functions, measurements, modules, tampers

__all__ = ["functions", "measurements", "modules", "tampers"]

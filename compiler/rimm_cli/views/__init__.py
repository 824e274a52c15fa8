"""Results as text for a terminal.

A view imports no type that would bring the compiler with it, so that `--help` stays quick.
"""

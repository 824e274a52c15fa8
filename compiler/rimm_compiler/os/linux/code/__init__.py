"""Turns a kernel's self-patching into data: every patch site, and the forms that it may take.

All knowledge of Linux ends here. `docs/kernel-code.md` describes what the runtime is given.
"""

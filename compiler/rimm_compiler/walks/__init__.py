"""Walks over the kernel's linked structures, and fields of their elements.

`model` and `terms` describe a walk, and `encoding` turns it into what inspector-plugins/lib/walk
runs. `rimm_compiler.library.walks` brings walks into the check language.
"""

from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import Field, load, offset, text, text_equals

__all__ = ["Field", "Walk", "load", "offset", "text", "text_equals"]

"""The Bundle: packs compiled for one Target. The docs' reference has its format."""

from rimm_compiler.bundle.container import Bundle, Section, is_bundle

__all__ = ["Bundle", "Section", "is_bundle"]

"""Brings the walks of `rimm_compiler.walks` into the language."""

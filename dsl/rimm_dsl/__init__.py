"""The check language: grammar, syntax tree, diagnostics, formatter and language server."""

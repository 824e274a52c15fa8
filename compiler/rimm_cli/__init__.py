"""The `rimm` command. It only parses and prints: the package `rimmkit` does the work."""

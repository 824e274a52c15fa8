"""The `rimm` command."""

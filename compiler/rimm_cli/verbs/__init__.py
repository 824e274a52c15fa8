"""One module a verb. Each defines `app`, a Typer application, and has a one-line docstring."""

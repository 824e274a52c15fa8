"""`rimm schema`."""

from typing import Annotated

import typer

from rimm_compiler.schemas import SchemaName, schema_text

app = typer.Typer()


@app.command()
def schema(manifest: Annotated[SchemaName, typer.Argument(help="pack or plugin.")]) -> None:
    """Print the JSON Schema of pack.toml or plugin.toml, for an editor."""
    print(schema_text(manifest), end="")

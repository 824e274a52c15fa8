"""`rimm schema`."""

from typing import Annotated, Literal

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import argument

app = Verb()


@app.command()
def schema(
    manifest: Annotated[
        Literal["pack", "plugin"], argument("MANIFEST", "Either `pack` or `plugin`.")
    ],
) -> None:
    """Print the JSON Schema of pack.toml or plugin.toml, for an editor.

    Example: rimm schema pack
    """
    print(rimmkit.schema_text(manifest), end="")

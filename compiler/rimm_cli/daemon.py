"""Options of the verbs that work on a daemon, and how they are passed on to `rimmd`."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from rimm_cli.runtime import become_rimmd

_CONFIG = typer.Option(
    "--config", "-c", metavar="FILE", envvar="RIMM_CONFIG", help="The daemon's config."
)
Config = Annotated[Path, _CONFIG]
LocalConfig = Annotated[Path | None, _CONFIG]
Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="A daemon's API, in place of --config.")
]
TokenFile = Annotated[
    Path | None, typer.Option("--token-file", metavar="FILE", help="The token for --url.")
]


def flags(**values: object) -> list[str]:
    """`rimmd`'s spelling of options. None and False are left out."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in values.items()
        if value is not None and value is not False
    ]


def pass_on(verb: str, *operands: object, **values: object) -> NoReturn:
    become_rimmd(*verb.split(), *flags(**values), "--", *map(str, operands))

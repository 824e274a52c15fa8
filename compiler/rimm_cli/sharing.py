"""Options that the verbs for sharing packs have in common."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.output import say

Registry = Annotated[
    str | None,
    typer.Option("--registry", metavar="DIR_OR_URL", help="A registry, or its name in rimm.lock."),
]
Root = Annotated[
    Path | None,
    typer.Option(
        "--root", metavar="FILE", help="The registry's root.json, from a source you trust."
    ),
]
Offline = Annotated[bool, typer.Option("--offline", help="Use only the cache.")]
AllowPlugins = Annotated[
    bool, typer.Option("--allow-plugins", help="Install plugins too. They are code for SMM.")
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The registry's folder.")]
ToRegistry = Annotated[
    Path, typer.Option("--registry", metavar="DIR", help="The registry's folder, or a checkout.")
]
Keys = Annotated[
    list[Path] | None,
    typer.Option(
        "--key",
        metavar="PATH",
        help="A private key, or a folder of them, besides your own. Repeatable.",
    ),
]
Submit = Annotated[
    bool,
    typer.Option("--submit", help="Leave a signed submission for review; needs only your key."),
]
Kernels = Annotated[
    list[Path] | None,
    typer.Option(
        "--kernel", metavar="IMAGE", help="A kernel that the packs must compile for. Repeatable."
    ),
]


def submitted(folder: Path, submit: bool) -> None:
    if submit:
        say(f"Nothing is published yet: commit {folder / 'submissions'} and send a pull request.")

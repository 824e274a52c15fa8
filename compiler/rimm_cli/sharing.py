"""Options and output that the verbs for sharing packs have in common."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rimm_cli.output import err, plain, print_json

if TYPE_CHECKING:
    from rimm_registry.project import Outcome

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


def say(text: str) -> None:
    print(plain(text))


def one_line(text: str, width: int = 0) -> str:
    """A publisher's text, unable to pass for further lines of ours."""
    text = plain(" ".join(text.split()))
    return f"{text[: width - 1]}…" if 0 < width < len(text) else text


def notify(text: str) -> None:
    err.print(plain(f"note: {text}").replace("\n", "\n      "), style="yellow")


def print_columns(rows: Iterable[Sequence[str]]) -> None:
    """Aligned plain text, which stays quick for thousands of rows."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def submitted(folder: Path, submit: bool) -> None:
    if submit:
        say(f"Nothing is published yet: commit {folder / 'submissions'} and send a pull request.")


def show_outcome(outcome: "Outcome", as_json: bool) -> None:
    before, after = outcome.before, outcome.after
    changed = [name for name in sorted({*before, *after}) if before.get(name) != after.get(name)]
    if as_json:
        packs = {name: pack.model_dump() for name, pack in after.items()}
        print_json({"packs": packs, "changed": changed})
        return
    for name in changed:
        old, new = before.get(name), after.get(name)
        if new:
            was = f"{old.version} -> " if old else ""
            origin = f"{new.publisher} at {new.registry}"
            say(f"{'Updated' if old else 'Added'} {name} {was}{new.version} ({origin})")
        if new and new.kind == "plugin":
            say(f"  It is in no firmware until you run: rimm firmware build --plugin {name}")
        if old and not new:
            say(f"Removed {name} {old.version}")
    if not changed:
        say(f"Installed as locked: {', '.join(after) or 'nothing'}")

"""`rimm allowlist`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.options import Json
from rimm_cli.output import plain, print_json, progress
from rimm_compiler.allowlist.collect import imported_entries, tree_entries
from rimm_compiler.allowlist.model import Entry
from rimm_compiler.allowlist.signed import read_allowlist, signing_key, write_allowlist

app = typer.Typer(help="Build and read the signed lists that the linux-files pack appraises with.")


def _counts(entries: Sequence[Entry]) -> dict[str, int]:
    return {"files": len(entries), "pages": sum(len(entry.pages) for entry in entries)}


@app.command()
def build(
    output: Annotated[Path, typer.Option("--output", "-o", help="The list to write.")],
    trees: Annotated[
        list[Path] | None, typer.Argument(help="Folders of approved files, or single files.")
    ] = None,
    sha256sum: Annotated[
        list[Path] | None, typer.Option(help="Output of sha256sum, which serves IMA alone.")
    ] = None,
    all_pages: Annotated[
        bool, typer.Option("--all-pages", help="Allow every page as code, not only ELF's code.")
    ] = False,
    key: Annotated[
        Path | None, typer.Option(help="A PEM private key. Default: your allowlist.key.")
    ] = None,
    json: Json = False,
) -> None:
    """Hash files and their code pages, and sign the list."""
    signer = signing_key(key)
    entries = {entry for path in sha256sum or [] for entry in imported_entries(path)}
    for tree in trees or []:
        progress(f"Hashing {tree}")
        entries.update(tree_entries(tree, all_pages))
    write_allowlist(output, entries, signer)
    counts = _counts(list(entries))
    if json:
        print_json({"output": str(output), **counts})
    else:
        print(plain(f"{output}: {counts['files']} files and {counts['pages']} code pages, signed"))


@app.command()
def show(
    file: Annotated[Path, typer.Argument(help="An allow-list.")],
    key: Annotated[
        Path | None, typer.Option(help="A PEM public key. Default: your allowlist.pub.")
    ] = None,
    json: Json = False,
) -> None:
    """Verify a list's signature, and print each file's digest, code pages and path."""
    entries = read_allowlist(file, key)
    if json:
        files = [{"path": e.path, "sha256": e.sha256.hex(), "pages": len(e.pages)} for e in entries]
        print_json({**_counts(entries), "entries": files})
    else:
        for entry in entries:
            print(plain(f"{entry.sha256.hex()} {len(entry.pages):6} {entry.path}"))

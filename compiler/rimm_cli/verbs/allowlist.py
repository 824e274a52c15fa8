"""`rimm allowlist`."""

from pathlib import Path
from typing import Annotated

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json, argument, flag, option
from rimm_cli.output import TERMINAL, print_json, say

app = Verb("""Build, read and export the signed lists of files that the linux-files pack accepts.

Example: rimm allowlist build /srv/image -o approved.list""")


@app.command()
def build(
    output: Annotated[Path, option("--output -o", "FILE", "The list to write.")],
    trees: Annotated[
        list[Path] | None, argument("PATH", "A folder of approved files, or a single file.")
    ] = None,
    sha256sum: Annotated[
        list[Path] | None,
        option("--sha256sum", "FILE", "Add the output of sha256sum. It serves only IMA's Check."),
    ] = None,
    all_pages: Annotated[
        bool, flag("--all-pages", "Allow every page as code, and not only ELF files' code.")
    ] = False,
    key: Annotated[
        Path | None,
        option("--key", "FILE", "Sign with this private key. The default is your allowlist.key."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Hash files and their code pages, and sign the list.

    Example: rimm allowlist build /srv/image -o approved.list
    """
    entries = rimmkit.allowlist.build(
        output, trees, sha256sum=sha256sum, all_pages=all_pages, key=key, listener=TERMINAL
    )
    files, pages = len(entries), sum(len(entry.pages) for entry in entries)
    if as_json:
        print_json({"output": str(output), "files": files, "pages": pages})
    else:
        say(f"{output}: {files} files and {pages} code pages, signed")


@app.command()
def show(
    file: Annotated[Path, argument("FILE", "A list from `rimm allowlist build`.")],
    key: Annotated[
        Path | None,
        option("--key", "FILE", "Verify with this public key. The default is your allowlist.pub."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Verify a list's signature, and print each file's digest, code pages and path.

    Example: rimm allowlist show approved.list
    """
    entries = rimmkit.allowlist.read(file, key=key)
    if as_json:
        rows = [{"path": e.path, "sha256": e.sha256.hex(), "pages": len(e.pages)} for e in entries]
        pages = sum(len(entry.pages) for entry in entries)
        print_json({"files": len(entries), "pages": pages, "entries": rows})
    else:
        say(*(f"{e.sha256.hex()} {len(e.pages):6} {e.path}" for e in entries))


@app.command()
def export(
    file: Annotated[Path, argument("FILE", "A list from `rimm allowlist build`.")],
    output: Annotated[Path, option("--output -o", "DIR", "The folder to write.")],
    key: Annotated[
        Path | None,
        option("--key", "FILE", "Verify with this public key. The default is your allowlist.pub."),
    ] = None,
    ima_key: Annotated[
        Path | None,
        option("--ima-key", "FILE", "Sign with this RSA key. The default is your ima.key."),
    ] = None,
    certificate: Annotated[
        Path | None,
        option("--certificate", "FILE", "That key's certificate. By default it signs its own."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write IMA signatures and a policy, with which a kernel refuses programs not on the list.

    Example: rimm allowlist export approved.list -o ima
    """
    made = rimmkit.allowlist.export(
        file, output, key=key, ima_key=ima_key, certificate=certificate, listener=TERMINAL
    )
    if as_json:
        print_json({"output": str(output), "signatures": made.signatures, "key": made.key_digest})
    else:
        say(
            f"{output}: {made.signatures} signatures, a certificate, a policy and two scripts",
            f"To verify a node, scan linux-files with: --set ima_keys={made.key_digest}",
        )

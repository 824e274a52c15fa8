"""`rimm sign`."""

from pathlib import Path
from typing import Annotated

import typer

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import argument, option
from rimm_cli.output import say

app = Verb()


@app.command()
def sign(
    bundle: Annotated[Path, argument("BUNDLE", "A file from `rimm compile`.")],
    key: Annotated[
        Path | None,
        option("--key", "FILE", "The private key. The default is your bundle.key, made when new."),
    ] = None,
    verify: Annotated[
        Path | None,
        option("--verify", "PUB", "Sign nothing, and check BUNDLE.sig with this public key."),
    ] = None,
) -> None:
    """Sign a Bundle, for a daemon that requires it. The signature goes in BUNDLE.sig.

    Example: rimm sign core.bundle
    """
    if verify:
        good = rimmkit.is_signed(bundle, verify)
        say(f"{bundle} is {'' if good else 'NOT '}signed by {verify}")
        raise typer.Exit(0 if good else 1)
    signed = rimmkit.sign(bundle, key=key)
    say(f"Wrote {signed.signature}")
    if signed.public_key:
        say(f"Public key for the daemon: {signed.public_key}")

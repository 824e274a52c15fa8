"""`rimm sign`."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.output import plain
from rimm_registry import signing

app = typer.Typer()


@app.command()
def sign(
    bundle: Annotated[Path, typer.Argument(help="A compiled Bundle.")],
    key: Annotated[
        Path | None, typer.Option(help="Private key. Default: your bundle.key, made on first use.")
    ] = None,
    verify: Annotated[
        Path | None, typer.Option(help="Sign nothing: check BUNDLE.sig with this public key.")
    ] = None,
) -> None:
    """Sign a Bundle, for a daemon that requires it. Writes BUNDLE.sig."""
    if verify:
        good = signing.is_signed_by(bundle, verify)
        print(plain(f"{bundle} is {'' if good else 'NOT '}signed by {verify}"))
        raise typer.Exit(0 if good else 1)
    key = key or signing.default_key()
    print(plain(f"Wrote {signing.sign_bundle(bundle, key)}"))
    if key.with_suffix(".pub").exists():
        print(plain(f"Public key for the daemon: {key.with_suffix('.pub')}"))

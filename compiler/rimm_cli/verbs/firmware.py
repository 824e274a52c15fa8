"""`rimm firmware`: the lab's flash image, and the EDK2 package for another board."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli.options import Json, Plugins
from rimm_cli.output import print_json, progress, say
from rimm_cli.runtime import root_public_key
from rimm_compiler.paths import require_replaceable, write_atomically
from rimm_firmware import build_firmware, build_hosted
from rimm_firmware.agent import build_agent
from rimm_firmware.package import write_package

app = typer.Typer(help="Build the Inspector into firmware.")

_VOLUME_SIGNATURE_SIZE = 32  # every image starts with the same zero vector and GUID

Key = Annotated[
    Path | None,
    typer.Option(metavar="PUB", help="The operator's public root key, in PEM. Default: your own."),
]
Policy = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="TOML that changes the caps, MSRs or what may be revealed."),
]
InBand = Annotated[
    bool, typer.Option("--in-band", help="For a board with no BMC: reserve a mailbox, use the TPM.")
]


@app.command()
def build(
    plugins: Plugins = None,
    edk2: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="An EDK2 source tree. Default: RIMM_EDK2, or the distribution's."
        ),
    ] = None,
    key: Key = None,
    policy: Policy = None,
    in_band: InBand = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Copy the image here.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Build the lab's OVMF image with the Inspector, and print its path."""
    image = build_firmware(key or root_public_key(), plugins or (), edk2, progress, policy, in_band)
    if output:
        content = image.read_bytes()
        require_replaceable(output, content[:_VOLUME_SIGNATURE_SIZE], "a flash image")
        write_atomically(output, content)
    _report("firmware", output or image, as_json)


@app.command()
def package(
    plugins: Plugins = None,
    key: Key = None,
    policy: Policy = None,
    in_band: InBand = False,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where to make RimmPkg.")
    ] = Path(),
    as_json: Json = False,
) -> None:
    """Write RimmPkg, a self-contained EDK2 package for another board, and print its path."""
    folder = write_package(output, key or root_public_key(), plugins or (), policy, in_band)
    _report("package", folder, as_json)


@app.command()
def hosted(
    plugins: Plugins = None,
    sanitize: Annotated[bool, typer.Option("--sanitize", help="With ASan and UBSan.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Copy the program here.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Build the hosted Inspector, which measures snapshots, and print its path."""
    program = build_hosted(plugins or (), sanitize)
    if output:
        _copy_program(program, output)
    _report("hosted", output or program, as_json)


@app.command()
def agent(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Copy the program here.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Build the static agent that an in-band node runs, and print its path."""
    program = build_agent()
    if output:
        _copy_program(program, output)
    _report("agent", output or program, as_json)


def _copy_program(program: Path, output: Path) -> None:
    require_replaceable(output, b"\x7fELF", "a program")
    write_atomically(output, program.read_bytes(), mode=0o755)


def _report(name: str, path: Path, as_json: bool) -> None:
    if as_json:
        print_json({name: str(path)})
    else:
        say(str(path))

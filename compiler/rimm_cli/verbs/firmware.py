"""`rimm firmware`."""

from pathlib import Path
from typing import Annotated

import rimmkit
from rimm_cli.help import Verb
from rimm_cli.options import Json, Plugins, flag, option
from rimm_cli.output import TERMINAL, print_json, say
from rimm_firmware.ovmf import SmiSource, Variant

app = Verb("""Build the Inspector into firmware, for the lab or for another board.

Example: rimm firmware build -o firmware.fd""")

Key = Annotated[
    Path | None,
    option("--key", "PUB", "The operator's public root key, in PEM. The default is your own."),
]
Policy = Annotated[
    Path | None,
    option("--policy", "FILE", "A TOML file that changes the caps, the MSRs or what is revealed."),
]
InBand = Annotated[
    bool, flag("--in-band", "Build for a board with no BMC: reserve a mailbox, and use the TPM.")
]
Output = Annotated[
    Path | None, option("--output -o", "FILE", "Copy the result from the cache to this file.")
]


def _report(name: str, path: Path, as_json: bool) -> None:
    if as_json:
        print_json({name: str(path)})
    else:
        say(str(path))


@app.command()
def build(
    plugins: Plugins = None,
    edk2: Annotated[
        Path | None,
        option("--edk2", "DIR", "An EDK2 source tree. The default is RIMM_EDK2, or Debian's."),
    ] = None,
    key: Key = None,
    policy: Policy = None,
    in_band: InBand = False,
    smi_source: Annotated[
        SmiSource,
        option(
            "--smi-source",
            "NAME",
            "The source of SMIs: root-handler, sw-dispatch or gpi.",
        ),
    ] = Variant.smi_source,
    pcds: Annotated[
        list[str] | None,
        option("--pcd", "NAME=VALUE", "Set one of EDK2's PCDs, as some board does."),
    ] = None,
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Build the lab's OVMF image with the Inspector, and print its path.

    Example: rimm firmware build --plugin my-primitive -o firmware.fd
    """
    image = rimmkit.firmware.build(
        output,
        plugins=plugins,
        edk2=edk2,
        key=key,
        policy=policy,
        in_band=in_band,
        smi_source=smi_source,
        pcds=pcds or (),
        listener=TERMINAL,
    )
    _report("firmware", image, as_json)


@app.command()
def package(
    plugins: Plugins = None,
    key: Key = None,
    policy: Policy = None,
    in_band: InBand = False,
    output: Annotated[
        Path | None,
        option("--output -o", "DIR", "Make RimmPkg in this folder, and not in the current one."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write RimmPkg, a self-contained EDK2 package for another board, and print its path.

    Example: rimm firmware package --key root.pub -o edk2
    """
    folder = rimmkit.firmware.package(
        output or ".", plugins=plugins, key=key, policy=policy, in_band=in_band
    )
    _report("package", folder, as_json)


@app.command()
def hosted(
    plugins: Plugins = None,
    sanitize: Annotated[bool, flag("--sanitize", "Build it with ASan and UBSan.")] = False,
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Build the hosted Inspector, which measures snapshots, and print its path.

    Example: rimm firmware hosted -o rimm-hosted
    """
    _report("hosted", rimmkit.firmware.hosted(output, plugins=plugins, sanitize=sanitize), as_json)


@app.command()
def agent(output: Output = None, as_json: Json = False) -> None:
    """Build the static agent that an in-band node runs, and print its path.

    Example: rimm firmware agent -o rimm-agent
    """
    _report("agent", rimmkit.firmware.agent(output), as_json)

"""`rimm hcm`: an HCM as its own process, reached over mutual TLS; and in-band nodes."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from rimm_cli.daemon import flags
from rimm_cli.options import Json, Plugins
from rimm_cli.runtime import Argument, become_rimmd, root_public_key
from rimm_dsl.errors import RimmError

app = typer.Typer(
    help="Serve a node to daemons over mutual TLS, attach an in-band one, or test a transport."
)

Operator = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The operator's certificates.", show_default="KEYS/tls"),
]
Node = Annotated[str, typer.Argument(help="A node's folder, or HOST:PORT.")]
AttestationKey = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="What pins an in-band node's TPM.", show_default="in its folder"
    ),
]


def _hand_over(action: str, as_json: bool, *rest: Argument, **values: Argument | None) -> NoReturn:
    become_rimmd(*["--json"] * as_json, "hcm", action, *flags(**values), *rest)


@app.command()
def certify(
    output: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write for the HCM.")],
    host: Annotated[list[str], typer.Option(help="A name or IP address of the HCM.")],
    days: Annotated[int, typer.Option(min=1, max=3650, help="How long it is valid.")] = 825,
    credentials: Operator = None,
    as_json: Json = False,
) -> None:
    """Make an HCM's certificate; on first use, the authority and the daemons' too."""
    hosts = [f"--host={name}" for name in host]
    _hand_over("certify", as_json, *hosts, "--", output, days=days, credentials=credentials)


@app.command()
def revoke(
    hcms: Annotated[
        list[str],
        typer.Argument(metavar="HCM...", help="Its HOST:PORT, or the folder of its credentials."),
    ],
    credentials: Operator = None,
    as_json: Json = False,
) -> None:
    """Replace the daemons' key, and make HCMs refuse every earlier one."""
    _hand_over("revoke", as_json, "--", *hcms, credentials=credentials)


@app.command()
def serve(
    credentials: Annotated[Path, typer.Option(metavar="DIR", help="What `certify` wrote.")],
    node: Annotated[Path | None, typer.Option(metavar="DIR", help="A node's folder.")] = None,
    snapshot: Annotated[Path | None, typer.Option(metavar="FILE", help="Or a snapshot.")] = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")] = "127.0.0.1:7466",
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Serve one node until stopped."""
    if (node is None) == (snapshot is None):
        raise RimmError("an HCM serves one node", "Give --node DIR or --snapshot FILE.")
    values: dict[str, Argument | None] = {"node": node, "snapshot": snapshot}
    if snapshot:
        from rimm_firmware import build_hosted

        values |= {"hosted": build_hosted(plugins=plugins or []), "key": root_public_key()}
    _hand_over("serve", as_json, listen=listen, credentials=credentials, **values)


@app.command()
def attach(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to give the node.")],
    command: Annotated[
        list[str] | None, typer.Argument(help="After `--`, a command that reaches the agent.")
    ] = None,
    serial: Annotated[
        Path | None, typer.Option(metavar="PORT", help="Or the serial port that it is on.")
    ] = None,
    emulated: Annotated[
        bool, typer.Option("--emulated", help="The node is an emulator: calibrate its budget.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Serve a node through its in-band agent, until stopped."""
    if bool(command) == bool(serial):
        cure = "Give --serial PORT, or a command such as `-- ssh root@HOST rimm-agent`."
        raise RimmError("there must be one line to the agent", cure)
    rest: list[Argument] = [folder.absolute(), "--", *(command or ())]
    _hand_over("attach", as_json, *["--emulated"] * emulated, *rest, serial=serial)


@app.command()
def pin(
    node: Node,
    replace: Annotated[
        bool, typer.Option("--replace", help="Pin it even though another is pinned.")
    ] = False,
    attestation_key: AttestationKey = None,
    credentials: Operator = None,
    as_json: Json = False,
) -> None:
    """Pin an in-band node's attestation key. Do it while you trust the node."""
    files = {"attestation_key": attestation_key, "credentials": credentials}
    _hand_over("pin", as_json, *["--replace"] * replace, "--", node, **files)


@app.command()
def conform(
    node: Node,
    reset: Annotated[bool, typer.Option("--reset", help="Test resetting the node too.")] = False,
    attestation_key: AttestationKey = None,
    credentials: Operator = None,
    as_json: Json = False,
) -> None:
    """Test a transport against the rules that every HCM must keep."""
    files = {"attestation_key": attestation_key, "credentials": credentials}
    _hand_over("conform", as_json, *["--reset"] * reset, "--", node, **files)

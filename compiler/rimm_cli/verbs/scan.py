"""`rimm scan`: measure every Check once."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli import options
from rimm_cli.compiling import bundle_for
from rimm_cli.output import print_json
from rimm_cli.runtime import Argument, relay_scan
from rimm_cli.scan_view import show_scan
from rimm_cli.snapshot_oracle import snapshot_oracle
from rimm_dsl.errors import RimmError

app = typer.Typer()


@app.command()
def scan(
    packs: options.Packs,
    kernel: options.Kernel = None,
    node: Annotated[Path | None, typer.Option(metavar="DIR", help="A node's folder.")] = None,
    snapshot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file from `rimm lab snapshot`.")
    ] = None,
    symbols: options.Symbols = None,
    modules: options.Modules = None,
    plugins: options.Plugins = None,
    settings: options.Settings = None,
    triggers: Annotated[
        bool, typer.Option("--triggers", help="Measure only what the triggers need.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 2 if any Check is skipped or baselined.")
    ] = False,
    sign_bins: Annotated[
        bool, typer.Option("--sign-bins", help="Sign every Bin and Result.")
    ] = False,
    evidence: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the signed Bins and Results in this new file."),
    ] = None,
    oracle: Annotated[
        str | None, typer.Option(metavar="FILE_OR_URL", help="Another Oracle than the node's own.")
    ] = None,
    budget_us: Annotated[
        int | None, typer.Option(min=1, max=10_000_000, help="Microseconds allowed for one SMI.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Measure every Check of some packs, or of a Bundle, on a node or a snapshot."""
    if (node is None) == (snapshot is None):
        raise RimmError("a scan needs one thing to measure", "Give --node DIR or --snapshot FILE.")
    bundle = bundle_for(packs, kernel, symbols, modules, plugins, settings)
    hosted = None
    if snapshot:
        from rimm_firmware import build_hosted

        hosted = build_hosted(plugins=plugins or [])
        oracle = oracle or str(snapshot_oracle())
    values = {
        "node": node,
        "snapshot": snapshot,
        "hosted": hosted,
        "oracle": oracle,
        "evidence": evidence,
        "budget-us": budget_us,
    }
    switches = {"triggers": triggers, "strict": strict, "sign-bins": sign_bins}
    flags: list[Argument] = [f"--{name}={value}" for name, value in values.items() if value]
    flags += [f"--{name}" for name, given in switches.items() if given]
    raise typer.Exit(relay_scan(*flags, "--", bundle, show=print_json if as_json else show_scan))

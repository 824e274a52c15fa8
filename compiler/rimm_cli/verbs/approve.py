"""`rimm approve`."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import argument, option
from rimm_cli.output import TERMINAL, print_json
from rimm_cli.views.site import show_approved
from rimm_dsl.errors import RimmError

app = Verb()

_WHAT = "The id that a finding shows. With --node or --snapshot, the packs to scan it with."
_FILE = "A module's .ko file, or a folder in which to look for those that the findings name."
_DURING = "Run this shell line here, and approve the programs and probes that --node has meanwhile."


def _run(line: str) -> None:
    if status := subprocess.run(line, shell=True, stdout=sys.stderr).returncode:
        cause = f"the line of --during ended with status {status}, so no finding was approved"
        raise RimmError(cause, "Mend the line, and run this command again.")


@app.command()
def approve(
    reason: Annotated[str, option("--reason", "TEXT", "Why this is intended.")],
    names: Annotated[list[str] | None, argument("[FINDING|PACK]", _WHAT)] = None,
    files: Annotated[list[Path] | None, option("--file", "PATH", _FILE)] = None,
    reports: Annotated[
        list[Path] | None, option("--report", "FILE", "Take findings from `rimm scan --json`.")
    ] = None,
    alert: Annotated[int | None, option("--alert", "N", "Take findings from this alert.")] = None,
    config: Annotated[
        Path | None,
        option("--config -c", "FILE", "Use this daemon's alerts and site file, and reload it."),
    ] = None,
    node: Annotated[
        Path | None, option("--node", "DIR", "Approve all that this trusted node has.")
    ] = None,
    snapshot: Annotated[
        Path | None, option("--snapshot", "FILE", "The same for a trusted node's snapshot.")
    ] = None,
    during: Annotated[str | None, option("--during", "LINE", _DURING)] = None,
    expires: Annotated[
        str | None, option("--expires", "WHEN", "End it on a date, or after a time such as 30d.")
    ] = None,
    by: Annotated[
        str | None, option("--by", "NAME", "Who approves it.", show_default="you")
    ] = None,
    site: options.Site = None,
    kernel: options.Kernel = None,
    symbols: options.Symbols = None,
    modules: options.Modules = None,
    types: options.Types = None,
    plugins: options.Plugins = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
) -> None:
    """Record in the site file that what a scan found is intended.

    It is approved by its content, for every boot and every node. It exits 1 if a finding is left
    that was not approved, and 2 if a part of a trusted node could not be measured.

    Example: rimm approve --file acme.ko --reason 'storage driver'
    """
    if during is not None and not node:
        raise RimmError("only a node that runs can be watched", "Give --during with --node DIR.")
    if not (node or snapshot):
        done = rimmkit.approve(
            names or (),
            reason=reason,
            files=files,
            reports=reports,
            alert=alert,
            config=config,
            site=site,
            by=by,
            expires=expires,
        )
    elif reports or alert is not None or config:
        cure = "Leave out --report, --alert and --config, and name the file with --site."
        raise RimmError("a trusted node is scanned, and needs no other source of findings", cure)
    elif not names:
        raise RimmError("a trusted node is scanned with packs", "Name them, as for `rimm scan`.")
    else:
        done = rimmkit.approve_node(
            names,
            options.kernel(kernel, symbols, modules, types),
            reason=reason,
            node=node,
            snapshot=snapshot,
            during=None if during is None else partial(_run, during),
            files=files,
            site=site,
            by=by,
            expires=expires,
            plugins=plugins,
            settings=options.settings(settings),
            listener=TERMINAL,
        )
    if as_json:
        print_json(done.to_json())
    else:
        show_approved(done)
    raise typer.Exit(done.exit_status)

"""`rimm scan`."""

import sys
from typing import Any

import typer

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.output import TERMINAL, print_json
from rimm_cli.rimmd_verbs import borrows
from rimm_cli.views.scan import show_scan

app = Verb()


@app.command()
@borrows("scan", without=["bundle", "hosted"])
def scan(
    packs: options.Packs,
    kernel: options.Kernel = None,
    symbols: options.Symbols = None,
    modules: options.Modules = None,
    types: options.Types = None,
    plugins: options.Plugins = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Measure every Check once, on a node or a snapshot.

    Give packs with --kernel, or one Bundle in their place. It exits 1 if something has changed, and
    2 if a Check failed or nothing was verified.

    Example: rimm scan linux-core --kernel vmlinuz --node node
    """

    def deliver(report: rimmkit.ScanReport) -> None:
        if as_json:
            print_json(report.to_json())
        else:
            show_scan(report)
        sys.stdout.flush()

    report = rimmkit.scan(
        packs,
        options.kernel(kernel, symbols, modules, types),
        plugins=plugins,
        settings=options.settings(settings),
        deliver=deliver,
        listener=TERMINAL,
        **given,
    )
    raise typer.Exit(report.exit_status)

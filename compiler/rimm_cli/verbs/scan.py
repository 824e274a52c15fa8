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
    format: options.Format = "text",
    site: options.Site = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Measure every Check once, on a node, a memory dump or a virtual machine.

    Give packs with --kernel, or one Bundle in their place. It exits 1 if something has changed, and
    2 if a Check failed or nothing was verified.

    Example: rimm scan linux-core --kernel vmlinuz --node node
    """
    wanted = options.format_of(format, as_json)
    chosen = options.kernel(kernel, symbols, modules, types)

    def deliver(report: rimmkit.ScanReport) -> None:
        if wanted == "text":
            show_scan(report, chosen)
        elif wanted == "json":
            print_json(report.to_json())
        else:
            print(rimmkit.explain(report, kernel=chosen).export(wanted))
        sys.stdout.flush()

    report = rimmkit.scan(
        packs,
        chosen,
        plugins=plugins,
        settings=options.settings(settings),
        deliver=deliver,
        site=site,
        listener=TERMINAL,
        **given,
    )
    raise typer.Exit(report.exit_status)
